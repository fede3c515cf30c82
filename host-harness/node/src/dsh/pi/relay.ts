// One dsh conversation in pi, through the engine's `relay` command. dsh's log is the truth, so each conversation has an
// engine of its own, whose store is begun again at every handoff.

import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Model, Tools } from "../../capabilities.ts";
import type { Engine } from "../../engine.ts";
import { dshHome, storeFile } from "../../folders.ts";
import type { PiSettings } from "../../runner/settings.ts";
import type { model } from "../../wit.ts";
import type { Session } from "../api.ts";
import type { PiContext, Request } from "./api.ts";

/** Well under the engine's limit for one command, with room for an exchange's images. */
const BATCH_BYTES = 1 << 20;
/** dsh's names for providers that pi knows by another. */
const PROVIDERS: Record<string, string> = { "deepseek-official": "deepseek" };

export interface ToolCall {
  id: string;
  name: string;
  arguments: string;
}

export type Relayed =
  | { role: "user"; text: string; images: model.Image[] }
  | { role: "assistant"; text: string; reasoning: string; calls: ToolCall[]; cut: boolean }
  | ({ role: "call" } & ToolCall)
  | { role: "result"; callId: string; text: string; images: model.Image[]; failed: boolean };

/** The engine's view of the agent. */
export interface Status {
  provider: string;
  model: string;
  usage: Record<string, number | null>;
  cycle?: { state: string; cause?: string; error?: string };
}

export interface Opening {
  /** Names its folder. */
  id: string;
  /** Whose folder and file policy apply. */
  session: Session;
  settings: PiSettings;
  history: Relayed[];
  lent?: Tools;
  /** The only tools of its own that pi may use. */
  only?: string[];
}

export interface Step {
  input: Relayed[];
  /** With none, the model is the one in the settings, or else pi's own default. */
  request: Request | undefined;
  signal: AbortSignal;
  onText?(text: string): void;
  onMessage(message: Relayed, status: Status): Promise<void> | void;
}

const refuse = (): never => {
  throw new Error("only pi calls a model here");
};
const noModel: Model = { describe: refuse, complete: refuse };

export class Relay {
  readonly #ctx: PiContext;
  readonly #session: Session;
  #engine!: Engine;
  #agentId = "";
  #onText: Step["onText"];

  private constructor(ctx: PiContext, session: Session) {
    this.#ctx = ctx;
    this.#session = session;
  }

  static async open(ctx: PiContext, { id, session, settings, history, lent, only }: Opening): Promise<Relay> {
    const { Engine } = await import("../../engine.ts");
    const root = join(dshHome(), "pbot-pi", encodeURIComponent(id));
    mkdirSync(root, { recursive: true, mode: 0o700 });
    for (const suffix of ["", "-wal", "-shm"]) rmSync(storeFile(root) + suffix, { force: true });
    const relay = new Relay(ctx, session);
    relay.#engine = await Engine.open({
      root,
      host: "dsh",
      model: noModel,
      tools: lent,
      runners: { pi: settings },
      skillFolders: [],
      onChange: ({ type, text }) => type === "delta" && relay.#onText?.(text as string),
      onFault: (message) => ctx.logger.warn("%s", message),
    });
    try {
      const home = session.header.cwd ?? process.cwd();
      const cwd = settings.cwd?.startsWith("/") ? settings.cwd : join(home, settings.cwd ?? "");
      const opening = { action: "open", cwd, restricted: only !== undefined, tools: only };
      relay.#agentId = (await relay.#call("relay", opening)).agentId;
      await relay.#handOver(history);
      return relay;
    } catch (cause) {
      relay.close();
      throw cause;
    }
  }

  get isClosed(): boolean {
    return this.#engine.isClosed;
  }

  /** One model call and its tool calls. An abort stops pi, and what it had done by then is still passed on. */
  async step({ input, request, signal, onText, onMessage }: Step): Promise<Status> {
    const agentId = this.#agentId;
    const { provider, model, reasoningEffort: thinking } = request ?? {};
    const route = provider && model ? { provider: PROVIDERS[provider] ?? provider, model, thinking } : {};
    const stop = () => void this.#call("agent", { action: "stop", agentId }).catch(() => this.close());
    signal.throwIfAborted();
    this.#onText = onText;
    const stepped = this.#call("relay", { action: "step", agentId, messages: input, ...route });
    signal.addEventListener("abort", stop);
    try {
      for (let offset = (await stepped).nextOffset; ; ) {
        const { messages, nextOffset, over, agent } = await this.#call("relay", { action: "read", agentId, offset });
        for (const message of messages) await onMessage(message, agent);
        if (over) return agent;
        offset = nextOffset;
      }
    } finally {
      signal.removeEventListener("abort", stop);
      this.#onText = undefined;
    }
  }

  close(): void {
    this.#engine.close();
  }

  async #handOver(history: Relayed[]): Promise<void> {
    let messages: Relayed[] = [];
    let size = 0;
    const send = () => this.#call("relay", { action: "add", agentId: this.#agentId, messages });
    for (const message of history) {
      // A call's result stays with it.
      if (size > BATCH_BYTES && message.role !== "result") {
        await send();
        [messages, size] = [[], 0];
      }
      messages.push(message);
      size += JSON.stringify(message).length;
    }
    await send();
  }

  async #call(name: string, input: object) {
    const readOnly = this.#ctx.get("sandboxPolicy")?.resolve({ session: this.#session }).mode === "read-only";
    return JSON.parse((await this.#engine.call({ session: "dsh", role: "human", readOnly }, name, input)).json);
  }
}
