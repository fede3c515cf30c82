// pi's models and credentials, lent to specialists.

import {
  type AssistantMessage,
  isContextOverflow,
  isRetryableAssistantError,
  type Message,
} from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Model } from "../capabilities.ts";
import { kindOfStatus, ModelError } from "../errors.ts";
import { stopOf, tokens } from "../reply.ts";
import type { model, types } from "../wit.ts";

type PiModel = NonNullable<ExtensionContext["model"]>;
type Block = AssistantMessage["content"][number];

const EFFORTS = ["minimal", "low", "medium", "high", "xhigh", "max"] as const;
const NO_EFFORT = ["none", "off"];
const NO_COUNTS = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
const NO_USAGE = { ...NO_COUNTS, totalTokens: 0, cost: { ...NO_COUNTS, total: 0 } };

/** `opaque` holds whatever else pi had in the block, such as a signature. */
function toBlock({ tag, val }: model.Part): Block[] {
  if (tag === "text") return [{ type: "text", text: val }];
  if (tag !== "reasoning" && tag !== "tool-call") return [];
  const rest = JSON.parse(val.opaque ?? "{}");
  if (tag === "reasoning") return [{ ...rest, type: "thinking", thinking: val.text }];
  return [{ ...rest, type: "toolCall", id: val.id, name: val.name, arguments: JSON.parse(val.arguments) }];
}

function fromBlock(block: Block): model.Part {
  if (block.type === "text") return { tag: "text", val: block.text };
  if (block.type === "thinking") {
    const { thinking: text, thinkingSignature, redacted } = block;
    return { tag: "reasoning", val: { text, opaque: JSON.stringify({ thinkingSignature, redacted }) } };
  }
  const { id, name, thoughtSignature, namespace, argumentsError } = block;
  // What pi salvages of broken arguments must not be run.
  const given = argumentsError ?? JSON.stringify(block.arguments);
  return {
    tag: "tool-call",
    val: { id, name, arguments: given, opaque: JSON.stringify({ thoughtSignature, namespace }) },
  };
}

function toMessages({ speaker, parts }: model.Message, { api, provider, id }: PiModel): Message[] {
  const timestamp = 0;
  if (speaker === "assistant") {
    const content = parts.flatMap(toBlock);
    const stopReason = content.some(({ type }) => type === "toolCall") ? "toolUse" : "stop";
    return [{ role: "assistant", content, api, provider, model: id, usage: NO_USAGE, stopReason, timestamp }];
  }
  if (speaker === "user") {
    const content = parts.map(({ tag, val }) =>
      tag === "image"
        ? ({ type: "image", data: val.base64, mimeType: val.mediaType } as const)
        : ({ type: "text", text: val as string } as const),
    );
    return [{ role: "user", content, timestamp }];
  }
  return parts.map(({ val }) => {
    const { callId: toolCallId, name: toolName, text, failed: isError } = val as model.ToolResult;
    return { role: "toolResult", toolCallId, toolName, content: [{ type: "text", text }], isError, timestamp };
  });
}

function kindOf(answer: AssistantMessage, status: number): model.FailureKind {
  if (isContextOverflow(answer)) return "overflow";
  const retryable = isRetryableAssistantError(answer);
  if (status < 400) return retryable ? "transient" : "rejected";
  return status === 429 && !retryable ? "quota" : kindOfStatus(status);
}

function toReply(answer: AssistantMessage, status: number): model.Reply {
  const { input, cacheRead, cacheWrite, output, totalTokens } = answer.usage;
  // pi gives zeros where the provider reported nothing.
  const used = totalTokens > 0 ? tokens(input, cacheRead, cacheWrite, output) : undefined;
  const reason = answer.stopReason;
  if (reason === "error" || reason === "aborted") {
    const partialText = answer.content.map((block) => (block.type === "text" ? block.text : "")).join("");
    throw new ModelError(kindOf(answer, status), answer.errorMessage ?? reason, { partialText, tokens: used });
  }
  const stop = stopOf(reason, ["stop", "toolUse"], "length");
  return { parts: answer.content.map(fromBlock), stop, tokens: used };
}

export function piModels(ctx: ExtensionContext): Model {
  const registry = ctx.modelRegistry;
  const find = ({ provider, model: id }: types.Route): PiModel => {
    const current = ctx.model?.provider === provider && ctx.model.id === id ? ctx.model : undefined;
    const found = registry.find(provider, id) ?? current;
    if (!found) throw new ModelError("unknown-provider", `pi has no model ${provider}/${id}; /model lists them`);
    return found;
  };
  return {
    describe(route, thinking) {
      const found = find(route);
      const efforts: string[] = [...NO_EFFORT, ...EFFORTS];
      if (thinking && !efforts.includes(thinking)) {
        throw new ModelError("rejected", `thinking must be one of ${efforts.join(", ")}`);
      }
      const isScoped = ctx.scopedModels.some(({ model }) => model.provider === found.provider && model.id === found.id);
      const listed = ctx.scopedModels.length > 0 ? isScoped : registry.hasConfiguredAuth(found);
      return { contextWindow: found.contextWindow, listed, scripted: false };
    },

    async complete(request, signal) {
      const found = find(request.route);
      const context = {
        systemPrompt: request.system,
        messages: request.messages.flatMap((message) => toMessages(message, found)),
        tools: request.tools.map((tool) => ({ ...tool, parameters: JSON.parse(tool.parameters) })),
      };
      let status = 0;
      const stream = registry.streamSimple(found, context, {
        signal,
        maxRetries: 0,
        maxTokens: request.maxOutputTokens,
        sessionId: request.agentId,
        reasoning: EFFORTS.find((effort) => effort === request.thinking),
        onResponse: (response) => {
          status = response.status;
        },
      });
      return toReply(await stream.result(), status);
    },
  };
}
