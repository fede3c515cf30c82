// What a program lends to the engine. `wit/` states the guarantees that each must give.

import type { http, model, tools, types } from "./wit.ts";

/** Language models. The engine owns retries and budgets. Both methods fail with a `ModelError`. */
export interface Model {
  /** What is known of a route and reasoning effort, without calling the provider. */
  describe(route: types.Route, thinking: string | undefined): model.ModelInfo;
  /** Makes one attempt. */
  complete(request: model.Request, signal: AbortSignal): Promise<model.Reply>;
}

/** The program's own tools, such as a shell. */
export interface Tools {
  /** In a stable order. */
  list(): model.ToolSpec[];
  /** What a person must agree to before this call may start, if anything. */
  needsApproval(call: tools.Call): string | undefined;
  /** Runs a call. Aborting must end every process that it started. */
  run(call: tools.Call, signal: AbortSignal): Promise<tools.Output>;
}

/** The Python environment that the program's shell uses. */
export interface Python {
  state(): tools.PythonState;
  /** Builds or repairs it. `state` tells how that went. */
  prepare(): Promise<void>;
}

/** Named services, such as the Bot Social server. */
export interface Http {
  /** The engine sets this. Each credential that it is given is masked in whatever agents read. */
  onSecret?: (secret: string) => void;
  describe(service: string): http.Endpoint | undefined;
  /** Makes one attempt, with the account's credential. */
  request(request: http.Request, signal: AbortSignal): Promise<http.Ended["outcome"]>;
}
