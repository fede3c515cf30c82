// The entry that gives dsh a subagent provider named `pi`. Each task gets a fresh pi in its parent's folder, with
// nothing of the parent's conversation.

import { randomUUID } from "node:crypto";
import { messageOf } from "../../errors.ts";
import { checkPi, type PiSettings } from "../../runner/settings.ts";
import { contentOf } from "../content.ts";
import type { Delegation, PiContext } from "./api.ts";
import { Relay, type Relayed } from "./relay.ts";

export const name = "pbot-pi-subagent";
export const inject = ["subagents"];

async function delegate(ctx: PiContext, settings: PiSettings, id: string, delegation: Delegation) {
  const { prompt, parent, signal, agentOptions } = delegation;
  const request = agentOptions?.model ? { provider: parent.options.provider, ...agentOptions } : undefined;
  let output: { type: "text"; text: string }[] = [];
  const onMessage = (message: Relayed) => {
    if (message.role === "assistant" && message.text) output = [{ type: "text", text: message.text }];
  };
  let relay: Relay | undefined;
  try {
    relay = await Relay.open(ctx, { id, session: parent.session, settings, history: [] });
    for (let input: Relayed[] = [{ role: "user", ...(await contentOf(ctx, prompt)) }]; ; input = []) {
      const { state, cause, error } = (await relay.step({ input, request, signal, onMessage })).cycle ?? {};
      if (state === "completed") return { output, stopReason: "completed" };
      if (cause === "truncated") return { output, stopReason: "max-tokens" };
      if (state !== "running") throw new Error(error);
    }
  } catch (cause) {
    return { output, stopReason: signal.aborted ? "aborted" : "error", diagnostic: messageOf(cause) };
  } finally {
    relay?.close();
  }
}

export function apply(ctx: PiContext, config?: PiSettings | null): void {
  const settings = config ?? {};
  checkPi(settings);
  const unloaded = new AbortController();
  ctx.effect(() => async () => unloaded.abort());
  ctx.subagents.registerProvider({
    name: "pi",
    capabilities: { outputSchema: false, depthLimit: false, toolFilter: false, persona: false },
    inheritsParentContext: false,
    async start(delegation) {
      const [id, disposed] = [randomUUID(), new AbortController()];
      const signal = AbortSignal.any([delegation.signal, disposed.signal, unloaded.signal]);
      const result = delegate(ctx, settings, id, { ...delegation, signal });
      const dispose = async () => {
        disposed.abort();
        await result;
      };
      return { id, localAgent: undefined, result, dispose };
    },
  });
}
