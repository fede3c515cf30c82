import type { model, tools } from "./wit.ts";

/** A refusal. `code` is as on the command line, such as `TEAM_BUSY`. */
export class PbotError extends Error {
  override readonly name = "PbotError";
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

/** What a `Model` throws, so that the engine can tell whether to try again. */
export class ModelError extends Error {
  override readonly name = "ModelError";
  readonly failure: model.Failure;

  constructor(kind: model.FailureKind, message: string, more: Partial<model.Failure> = {}) {
    super(message);
    this.failure = { kind, message, partialText: "", ...more };
  }
}

export function messageOf(cause: unknown): string {
  return Error.isError(cause) ? cause.message : String(cause);
}

/** A system error's name, such as `ENOENT`. */
export function codeOf(cause: unknown): string | undefined {
  return (cause as NodeJS.ErrnoException | undefined)?.code;
}

export function failureOf(cause: unknown): model.Failure {
  return (cause instanceof ModelError ? cause : new ModelError("rejected", messageOf(cause))).failure;
}

export function failedOutput(cause: unknown): tools.Output {
  return { text: messageOf(cause), images: [], failed: true };
}

export function kindOfStatus(status: number): model.FailureKind {
  if (status === 401 || status === 403) return "unauthorized";
  if (status === 402) return "quota";
  if (status === 413) return "overflow";
  if (status === 429 || status === 503 || status === 529) return "rate-limited";
  return status >= 500 || status === 408 ? "transient" : "rejected";
}
