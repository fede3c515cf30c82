// A plain client for OpenAI-style chat completions, for programs that bring no model of their own.

import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { text as readAll } from "node:stream/consumers";
import type { Model } from "./capabilities.ts";
import { codeOf, kindOfStatus, ModelError, messageOf } from "./errors.ts";
import { stopOf, tokens } from "./reply.ts";
import { Secrets } from "./secrets.ts";
import type { model } from "./wit.ts";

const SILENCE_MS = 600_000;
const UNREACHABLE = ["ECONNREFUSED", "ENOTFOUND", "EHOSTUNREACH", "ENETUNREACH"];
const OVERFLOW = /context[ _](length|size|window)/i;

export interface ChatOptions {
  /** Such as `http://127.0.0.1:8080/v1`. */
  baseUrl: string;
  apiKey?: string;
  /** In tokens; 128,000. */
  contextWindow?: number;
}

interface Chunk {
  choices?: {
    finish_reason?: string | null;
    delta?: {
      content?: string | null;
      reasoning_content?: string | null;
      tool_calls?: { index: number; id?: string; function?: { name?: string; arguments?: string } }[] | null;
    };
  }[];
  usage?: { prompt_tokens: number; completion_tokens: number; prompt_tokens_details?: { cached_tokens?: number } };
  error?: unknown;
}

function encode({ speaker, parts }: model.Message): object[] {
  const [only] = parts;
  if (parts.length === 1 && only?.tag === "text") return [{ role: speaker, content: only.val }];
  const of = <Tag extends model.Part["tag"]>(tag: Tag) =>
    parts.filter((part): part is Extract<model.Part, { tag: Tag }> => part.tag === tag);
  if (speaker === "tool") {
    return of("tool-result").map(({ val }) => ({ role: "tool", tool_call_id: val.callId, content: val.text }));
  }
  const content = of("text").reduce((all, { val }) => (all ? `${all}\n\n${val}` : val), "");
  if (speaker === "user") {
    const url = ({ mediaType, base64 }: model.Image) => `data:${mediaType};base64,${base64}`;
    const images = of("image").map(({ val }) => ({ type: "image_url", image_url: { url: url(val) } }));
    return [{ role: "user", content: images.length > 0 ? [{ type: "text", text: content }, ...images] : content }];
  }
  const calls = of("tool-call").map(({ val: { id, name, arguments: given } }) => ({
    id,
    type: "function",
    function: { name, arguments: given },
  }));
  const reasoning_content = of("reasoning")[0]?.val.text;
  return [{ role: "assistant", content, reasoning_content, tool_calls: calls.length > 0 ? calls : undefined }];
}

function body(request: model.Request): string {
  const tools = request.tools.map(({ name, description, parameters }) => ({
    type: "function",
    function: { name, description, parameters: JSON.parse(parameters) },
  }));
  return JSON.stringify({
    model: request.route.model,
    messages: [{ role: "system", content: request.system }, ...request.messages.flatMap(encode)],
    tools: tools.length > 0 ? tools : undefined,
    reasoning_effort: request.thinking,
    max_tokens: request.maxOutputTokens,
    stream: true,
    stream_options: { include_usage: true },
  });
}

/** An answer as it streams in. */
class Draft {
  text = "";
  tokens: model.Tokens | undefined;
  #reasoning = "";
  #reason: string | undefined;
  readonly #calls = new Map<number, model.ToolCall>();

  add({ choices, usage, error }: Chunk): void {
    if (error) throw new Error(JSON.stringify(error));
    const { delta, finish_reason } = choices?.[0] ?? {};
    this.text += delta?.content ?? "";
    this.#reasoning += delta?.reasoning_content ?? "";
    this.#reason = finish_reason ?? this.#reason;
    for (const { index, id, function: piece } of delta?.tool_calls ?? []) {
      const call = this.#calls.get(index) ?? { id: id ?? "", name: piece?.name ?? "", arguments: "" };
      call.arguments += piece?.arguments ?? "";
      this.#calls.set(index, call);
    }
    if (usage) {
      const cached = usage.prompt_tokens_details?.cached_tokens ?? 0;
      this.tokens = tokens(usage.prompt_tokens - cached, cached, 0, usage.completion_tokens);
    }
  }

  finish(): model.Reply {
    const reason = this.#reason;
    if (!reason) throw new Error("the stream ended before the answer did");
    const parts: model.Part[] = [];
    if (this.#reasoning) parts.push({ tag: "reasoning", val: { text: this.#reasoning } });
    if (this.text) parts.push({ tag: "text", val: this.text });
    for (const val of this.#calls.values()) parts.push({ tag: "tool-call", val });
    return { parts, stop: stopOf(reason, ["stop", "tool_calls"], "length"), tokens: this.tokens };
  }
}

function refusal({ statusCode = 0, headers }: IncomingMessage, detail: string): ModelError {
  const seconds = Number(headers["retry-after"]);
  const retryAfterMs = seconds >= 0 && seconds < 2 ** 32 ? BigInt(Math.ceil(seconds * 1000)) : undefined;
  const kind = statusCode === 400 && OVERFLOW.test(detail) ? "overflow" : kindOfStatus(statusCode);
  return new ModelError(kind, `HTTP ${statusCode}: ${detail.slice(0, 1000)}`, { retryAfterMs });
}

/** Serves every route from one endpoint. */
export function chatCompletions({ baseUrl, apiKey, contextWindow = 128_000 }: ChatOptions): Model {
  const url = new URL(`${baseUrl.replace(/\/$/, "")}/chat/completions`);
  const http = process.getBuiltinModule(url.protocol === "https:" ? "node:https" : "node:http");
  const headers = { "content-type": "application/json", ...(apiKey && { authorization: `Bearer ${apiKey}` }) };
  const secrets = new Secrets(apiKey ? [apiKey] : []);
  return {
    describe: () => ({ contextWindow, listed: false, scripted: false }),
    async complete(request, signal) {
      const payload = Buffer.from(body(request));
      const draft = new Draft();
      try {
        const sent = http.request(url, { method: "POST", headers, signal, timeout: SILENCE_MS }).end(payload);
        sent.on("timeout", () => sent.destroy(new Error("the provider went silent")));
        const [response] = (await once(sent, "response")) as [IncomingMessage];
        // From here on, the response reports a broken connection.
        sent.on("error", () => response.destroy());
        if (response.statusCode !== 200) throw refusal(response, secrets.maskText(await readAll(response)));
        let rest = "";
        for await (const piece of response.setEncoding("utf8")) {
          const lines = (piece as string).split("\n");
          lines[0] = rest + lines[0];
          rest = lines.pop() as string;
          for (const line of lines) if (/^data: ?\{/.test(line)) draft.add(JSON.parse(line.slice("data:".length)));
        }
        return draft.finish();
      } catch (cause) {
        if (cause instanceof ModelError) throw cause;
        const kind = UNREACHABLE.includes(codeOf(cause) ?? "") ? "unreachable" : "transient";
        throw new ModelError(kind, `${url.origin}: ${secrets.maskText(messageOf(cause))}`, {
          partialText: draft.text,
          tokens: draft.tokens,
        });
      }
    },
  };
}
