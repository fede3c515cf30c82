// The settings that allow pi as an agent loop. They are those of the command line's `[runners.pi]`.

import { PbotError } from "../errors.ts";
import { optional, text, whole } from "../validate.ts";
import type { process, types } from "../wit.ts";

export interface PiSettings {
  /** The program. By default, `pi` on `PATH`. */
  path?: string;
  /** For work that names no folder. Absolute, or relative to the workspace. */
  cwd?: string;
  /** `PROVIDER/MODEL` as pi names it, for work that names no model. */
  model?: string;
  /** Log every line to and from each child. */
  debug?: boolean;
  /** How long a child with no work is kept; 30. */
  idleSeconds?: number;
  /** How long a child with work may be silent; 600. */
  timeoutSeconds?: number;
}

function route(name: string, value: unknown): types.Route {
  const [, provider, model] = /^([^/]+)\/(.+)$/.exec(text(name, value).trim()) ?? [];
  if (provider && model) return { provider, model };
  throw new PbotError("INVALID_INPUT", `${name} must be PROVIDER/MODEL, as \`pi --list-models\` shows them`);
}

/** Refuses settings that are wrong, and gives the part that the engine reads. */
export function checkPi(settings: PiSettings): process.Program {
  const { path, cwd, model, debug = false, idleSeconds, timeoutSeconds, ...unknown } = settings;
  const [stray] = Object.keys(unknown);
  if (stray !== undefined || typeof debug !== "boolean" || timeoutSeconds === 0) {
    const known = "path, cwd, model, debug (true or false), idleSeconds and timeoutSeconds (1 or more)";
    throw new PbotError("INVALID_INPUT", `pi's settings are ${known}; got ${JSON.stringify(settings)}`);
  }
  optional(text, "path", path);
  return {
    model: optional(route, "model", model),
    cwd: optional(text, "cwd", cwd),
    idleSeconds: optional(whole, "idleSeconds", idleSeconds),
    timeoutSeconds: optional(whole, "timeoutSeconds", timeoutSeconds),
  };
}
