// jco would wrap a number that is out of range and mend a broken string, so they are checked first.

import { inspect } from "node:util";
import { PbotError } from "./errors.ts";
import type { model, types } from "./wit.ts";

const MAX_U32 = 2 ** 32 - 1;

/** Who makes a call. No field may come from a model's output. */
export interface Caller {
  session: string;
  role: "human" | "coordinator";
  /** The session's model, which new specialists inherit. */
  model?: types.Route;
  /** Its reasoning effort, which they inherit only with it. */
  thinking?: string;
  callId?: string;
  readOnly?: boolean;
  unattended?: boolean;
  maxTokens?: number;
  maxCalls?: number;
}

function refuse(name: string, expectation: string, value: unknown): never {
  const got = inspect(value, { maxStringLength: 64, depth: 0 });
  throw new PbotError("INVALID_INPUT", `${name} must be ${expectation}; got ${got}`);
}

export function text(name: string, value: unknown): string {
  return typeof value === "string" && value.isWellFormed() ? value : refuse(name, "well-formed text", value);
}

export function whole(name: string, value: unknown, max = MAX_U32): number {
  const fits = typeof value === "number" && Number.isInteger(value) && value >= 0 && value <= max;
  return fits ? value : refuse(name, `a whole number from 0 to ${max}`, value);
}

function large(name: string, value: unknown): bigint {
  return BigInt(whole(name, value, Number.MAX_SAFE_INTEGER));
}

function flag(name: string, value: unknown = false): boolean {
  return typeof value === "boolean" ? value : refuse(name, "true or false", value);
}

export function optional<T>(check: (name: string, value: unknown) => T, name: string, value: unknown): T | undefined {
  return value === undefined ? undefined : check(name, value);
}

export function checkCaller(caller: Caller): types.Caller {
  const { session, role, model, thinking, callId, readOnly, unattended, maxTokens, maxCalls, ...unknown } = caller;
  if (Object.keys(unknown).length > 0) refuse("the caller", "free of unknown fields", unknown);
  if (role !== "human" && role !== "coordinator") refuse("role", "human or coordinator", role);
  return {
    session: text("session", session),
    role: { tag: role },
    model: model && { provider: text("model.provider", model.provider), model: text("model.model", model.model) },
    thinking: optional(text, "thinking", thinking),
    callId: optional(text, "callId", callId),
    readOnly: flag("readOnly", readOnly),
    unattended: flag("unattended", unattended),
    maxTokens: optional(large, "maxTokens", maxTokens),
    maxCalls: optional(whole, "maxCalls", maxCalls),
  };
}

/** A command's input as JSON. A string is taken to be JSON already. */
export function checkInput(input: object | string): string {
  if (typeof input === "string") return text("the input", input);
  return JSON.stringify(input, (name, value: unknown) => {
    if (typeof value === "string") return text(name, value);
    const isLost = ["bigint", "function", "symbol"].includes(typeof value);
    return isLost || (typeof value === "number" && !Number.isFinite(value)) ? refuse(name, "JSON", value) : value;
  });
}

export function checkTokens(reported: model.Tokens | undefined): void {
  for (const [name, count] of Object.entries(reported ?? {})) {
    if (typeof count !== "bigint" || BigInt.asUintN(53, count) !== count) {
      refuse(`tokens.${name}`, "a BigInt from 0 to 2^53 - 1", count);
    }
  }
}
