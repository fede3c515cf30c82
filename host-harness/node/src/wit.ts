// Types for the contract in `wit/`, which documents their meaning.

export type * as command from "../component/interfaces/pbot-engine-command.js";
export type * as driver from "../component/interfaces/pbot-engine-driver.js";
export type * as filesystem from "../component/interfaces/pbot-engine-filesystem.js";
export type * as http from "../component/interfaces/pbot-engine-http.js";
export type * as model from "../component/interfaces/pbot-engine-model.js";
export type * as process from "../component/interfaces/pbot-engine-process.js";
export type * as storage from "../component/interfaces/pbot-engine-storage.js";
export type * as tools from "../component/interfaces/pbot-engine-tools.js";
export type * as types from "../component/interfaces/pbot-engine-types.js";
