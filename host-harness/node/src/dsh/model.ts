// dsh's models and credentials, lent to specialists.

import type { Model } from "../capabilities.ts";
import { codeOf, kindOfStatus, ModelError, messageOf } from "../errors.ts";
import { stopOf, tokens } from "../reply.ts";
import type { model, types } from "../wit.ts";
import type { Block, Chunk, Context, Failure, Message, ModelInfo } from "./api.ts";

const DEFAULT_CONTEXT_WINDOW = 128_000;

const FAILURE_KINDS: Record<string, model.FailureKind> = {
  NO_ADAPTER: "unknown-provider",
  AUTH: "unauthorized",
  MISSING_CREDENTIAL: "unauthorized",
  INVALID_CREDENTIAL: "unauthorized",
  CONTEXT_WINDOW_EXCEEDED: "overflow",
  QUOTA: "quota",
  RATE_LIMIT: "rate-limited",
  SERVER: "transient",
  TIMEOUT: "transient",
  TRANSPORT: "transient",
  STREAM_CLOSED: "transient",
  EMPTY_RESPONSE: "transient",
};

const keyOf = ({ provider, model }: types.Route): string => `${provider}\n${model}`;

function toError({ code, message, status, providerRetryAfterMs: wait }: Failure, more: Partial<model.Failure>) {
  const kind = FAILURE_KINDS[code] ?? (status ? kindOfStatus(status) : "rejected");
  return new ModelError(kind, message, { ...more, retryAfterMs: wait ? BigInt(Math.ceil(wait)) : undefined });
}

function toParts(block: Block): model.Part[] {
  if (block.type === "text") return [{ tag: "text", val: block.text }];
  if (block.type === "reasoning") return [{ tag: "reasoning", val: { text: block.text } }];
  if (block.type !== "tool-call") return [];
  return [{ tag: "tool-call", val: { id: block.id, name: block.name, arguments: block.arguments } }];
}

async function collect(chunks: AsyncIterable<Chunk>, onText: (text: string) => void): Promise<model.Reply> {
  const blocks: Block[] = [];
  let partialText = "";
  let used: model.Tokens | undefined;
  for await (const chunk of chunks) {
    if (chunk.type === "text-delta") {
      partialText += chunk.text;
      onText(chunk.text);
    } else if (chunk.type === "block-end") blocks[chunk.index] = chunk.block;
    else if (chunk.type === "usage") {
      const { inputTokens, cacheReadTokens = 0, cacheWriteTokens = 0, outputTokens } = chunk.usage;
      // An adapter may give zeros where the provider reported nothing.
      used =
        inputTokens + outputTokens > 0
          ? tokens(inputTokens, cacheReadTokens, cacheWriteTokens, outputTokens)
          : undefined;
    } else if (chunk.type === "finish") {
      const { kind, failure } = chunk.reason;
      if (failure) throw toError(failure, { partialText, tokens: used });
      const parts = blocks.flatMap(toParts);
      // dsh keeps a whole message's signatures in one value, which rides on the first part that can hold it.
      const carrier = parts.find((part) => part.tag === "reasoning" || part.tag === "tool-call");
      if (carrier) carrier.val.opaque = JSON.stringify(chunk.replayState);
      return { parts, stop: stopOf(kind, ["stop", "tool-calls"], "max-tokens"), tokens: used };
    }
  }
  throw new ModelError("transient", "the stream ended before the answer did", { partialText, tokens: used });
}

export class DshModels implements Model {
  /** dsh 0.2 gives a tool's result a role of its own. */
  hasToolRole = false;
  readonly #ctx: Context;
  readonly #onText: (agentId: string, text: string) => void;
  readonly #known = new Map<string, ModelInfo & { listed: boolean }>();
  #surveyed: Promise<unknown> | undefined;

  /** `onText` is given each agent's answer as it streams. */
  constructor(ctx: Context, onText: (agentId: string, text: string) => void = () => {}) {
    this.#ctx = ctx;
    this.#onText = onText;
    ctx.on("llm/adapters-updated", () => {
      this.#surveyed = undefined;
    });
  }

  /** dsh describes models asynchronously and the engine asks at once, so they are looked up before each command. */
  async survey(current: types.Route | undefined): Promise<void> {
    const { llm } = this.#ctx;
    const learn = async (route: types.Route, listed: boolean) =>
      this.#known.set(keyOf(route), { ...(await llm.resolveModelInfo(route.provider, route.model)), listed });
    const learnAll = async ({ id: provider }: { id: string }) =>
      Promise.allSettled((await llm.listModels(provider)).map(({ id }) => learn({ provider, model: id }, true)));
    // A model that dsh cannot describe fails when it is called, in dsh's own words.
    this.#surveyed ??= Promise.allSettled(llm.listProviders().map(learnAll));
    await this.#surveyed;
    if (current && !this.#known.has(keyOf(current))) await Promise.allSettled([learn(current, false)]);
  }

  describe(route: types.Route, thinking: string | undefined): model.ModelInfo {
    const providers = this.#ctx.llm.listProviders().map(({ id }) => id);
    if (!providers.includes(route.provider)) {
      throw new ModelError("unknown-provider", `dsh has no provider ${route.provider}; it has ${providers.join(", ")}`);
    }
    const info = this.#known.get(keyOf(route));
    const efforts = info?.reasoning?.efforts.map(({ id }) => id);
    if (thinking && efforts && !efforts.includes(thinking)) {
      throw new ModelError("rejected", `thinking must be one of ${efforts.join(", ")} for ${route.model}`);
    }
    const contextWindow = info?.context?.contextWindow ?? DEFAULT_CONTEXT_WINDOW;
    return { contextWindow, listed: info?.listed ?? false, scripted: false };
  }

  async complete(request: model.Request, signal: AbortSignal): Promise<model.Reply> {
    const { route, system, thinking, maxOutputTokens: maxTokens } = request;
    const messages: Message[] = [];
    for (const message of request.messages) messages.push(...(await this.#toMessages(message, route, messages.length)));
    const tools = request.tools.map((tool) => ({ ...tool, parameters: JSON.parse(tool.parameters) }));
    // dsh refuses an effort for a model that has none.
    const reasoningEffort = this.#known.get(keyOf(route))?.reasoning ? thinking : undefined;
    try {
      return await collect(
        this.#ctx.llm.stream({ ...route, system, messages, tools, reasoningEffort, maxTokens, signal }),
        (text) => request.agentId && this.#onText(request.agentId, text),
      );
    } catch (cause) {
      throw cause instanceof ModelError ? cause : toError({ code: codeOf(cause) ?? "", message: messageOf(cause) }, {});
    }
  }

  async #toMessages({ speaker, parts }: model.Message, route: types.Route, position: number): Promise<Message[]> {
    const id = `pbot-${position}`;
    if (speaker === "tool") {
      return parts.map(({ val }, index) => this.#toResult(val as model.ToolResult, `pbot-${position + index}`));
    }
    const content: Block[] = [];
    let opaque: string | undefined;
    for (const { tag, val } of parts) {
      if (tag === "text") content.push({ type: "text", text: val });
      else if (tag === "image") content.push(await this.#toImage(val));
      else if (tag === "reasoning") content.push({ type: "reasoning", text: val.text });
      else if (tag === "tool-call") content.push({ type: tag, id: val.id, name: val.name, arguments: val.arguments });
      if (tag === "reasoning" || tag === "tool-call") opaque ??= val.opaque;
    }
    if (speaker === "user") return [{ id, role: "user", content, source: { kind: "user" } }];
    const source = { kind: "model", ...route, replayState: opaque && JSON.parse(opaque) };
    return [{ id, role: "assistant", content, source }];
  }

  #toResult({ callId, text, failed: isError }: model.ToolResult, id: string): Message {
    const result = { toolCallId: callId, isError, content: [{ type: "text", text } as const] };
    const source = { kind: "tool", callId };
    if (this.hasToolRole) return { id, role: "tool", ...result, source };
    return { id, role: "user", content: [{ type: "tool-result", ...result }], source };
  }

  async #toImage({ mediaType, base64 }: model.Image): Promise<Block> {
    const attachments = this.#ctx.get("attachments");
    if (!attachments) throw new ModelError("rejected", "this dsh profile cannot send images");
    return {
      type: "image",
      attachment: await attachments.saveImage({ data: Buffer.from(base64, "base64"), mediaType }),
    };
  }
}
