// One of pi's steps, written to dsh's session log as dsh's own loop would write it.

import { randomUUID } from "node:crypto";
import type { Block, Context, Message } from "../api.ts";
import type { LoopSession } from "./api.ts";
import { blocksOf } from "./messages.ts";
import type { Relayed, Status, ToolCall } from "./relay.ts";

const BUCKETS = {
  inputTokens: "uncachedInputTokens",
  outputTokens: "outputTokens",
  cacheReadTokens: "cacheReadTokens",
  cacheWriteTokens: "cacheWriteTokens",
};

export class StepLog {
  /** Of the messages written. */
  readonly ids: string[] = [];
  readonly #ctx: Context;
  readonly #session: LoopSession;
  readonly #at: { turn: number; step: number };
  readonly #usedBefore: Status["usage"];
  /** The calls that have no result yet, with the event of each that has begun. */
  readonly #calls = new Map<string, ToolCall & { seq?: number }>();
  #chunks: number[] = [];
  #streamed = "";

  constructor(ctx: Context, session: LoopSession, at: { turn: number; step: number }, usedBefore: Status["usage"]) {
    this.#ctx = ctx;
    this.#session = session;
    this.#at = at;
    this.#usedBefore = usedBefore;
  }

  stream(text: string): void {
    const opening = this.#chunks.length === 0 ? [{ type: "block-start", index: 0, blockType: "text" }] : [];
    for (const chunk of [...opening, { type: "text-delta", index: 0, text }]) {
      this.#chunks.push(this.#session.append("assistant/chunk", { ...this.#at, chunk }).seq);
    }
    this.#streamed += text;
  }

  async write(message: Relayed, status: Status): Promise<void> {
    if (message.role === "assistant") {
      const { text, reasoning, calls, cut } = message;
      const content: Block[] = [
        ...(reasoning ? [{ type: "reasoning" as const, text: reasoning }] : []),
        ...(text ? [{ type: "text" as const, text }] : []),
        ...calls.map((call) => ({ type: "tool-call" as const, ...call })),
      ];
      for (const call of calls) this.#calls.set(call.id, call);
      this.#answer(content, status, cut);
    } else if (message.role === "call") {
      this.#begin(message.id);
      await this.#ctx.sessions.flush(this.#session);
    } else if (message.role === "result") {
      const { callId, text, images, failed: isError } = message;
      const content = await blocksOf(this.#ctx, text, images);
      const result: Block = { type: "tool-result", toolCallId: callId, content, isError };
      const sources = this.#begin(callId);
      this.#calls.delete(callId);
      this.#message("tool/result", { role: "user", content: [result], source: { kind: "tool", callId } }, sources);
    }
  }

  /** Keeps the text of an answer that was stopped. */
  interrupt(status: Status): void {
    if (this.#streamed.trim()) this.#answer([{ type: "text", text: this.#streamed }], status, true);
  }

  #answer(content: Block[], { provider, model, usage }: Status, interrupted: boolean): void {
    const used = (bucket: string) => (usage[bucket] ?? 0) - (this.#usedBefore[bucket] ?? 0);
    const tokens = Object.fromEntries(Object.entries(BUCKETS).map(([theirs, ours]) => [theirs, used(ours)]));
    const more = { ...(used("totalTokens") > 0 && { usage: tokens }), ...(interrupted && { interrupted }) };
    const source = { kind: "model", provider, model };
    this.#message("assistant/message", { role: "assistant", content, source }, this.#chunks, more);
    this.#chunks = [];
    this.#streamed = "";
  }

  /** Gives the event of the call's beginning. dsh wants one even for a call that never ran. */
  #begin(callId: string): number[] {
    const call = this.#calls.get(callId) ?? { id: callId, name: "unknown", arguments: "{}" };
    call.seq ??= this.#session.append("tool/call", {
      ...this.#at,
      callId,
      name: call.name,
      arguments: call.arguments,
    }).seq;
    return [call.seq];
  }

  #message(type: string, fields: Omit<Message, "id">, sourceEventSeqs: number[], more = {}): void {
    const message = { id: randomUUID(), ...fields };
    this.#session.append(type, { ...this.#at, message, ...more }, { surfaceOp: "append", sourceEventSeqs });
    this.ids.push(message.id);
  }
}
