export type { Model, Python, Tools } from "./capabilities.ts";
export { catalog } from "./catalog.ts";
export { type ChatOptions, chatCompletions } from "./chat.ts";
export { type CallOptions, type Change, Engine, type Setup } from "./engine.ts";
export { ModelError, PbotError } from "./errors.ts";
export type { Caps } from "./instance.ts";
export type { PiSettings } from "./runner/settings.ts";
export type { Caller } from "./validate.ts";
export type * as wit from "./wit.ts";
