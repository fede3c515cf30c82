// The entry that makes pi the agent loop of every dsh session. dsh has room for one agent factory. This leaves dsh's
// own in place, with its inbox, hooks and resumption, and replaces the step of each agent that it makes.

import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Tools } from "../../capabilities.ts";
import { checkPi, type PiSettings } from "../../runner/settings.ts";
import { contentOf } from "../content.ts";
import type { LoopAgent, PiContext, Request, StepEnd } from "./api.ts";
import { StepLog } from "./log.ts";
import { isInput, isPrompting, relayed } from "./messages.ts";
import { Relay, type Relayed, type Status } from "./relay.ts";

export const name = "pbot-pi-loop";
export const inject = ["agents", "sessions", "tools"];

const PI_TOOLS = ["read", "bash", "edit", "write"];
const GO_ON: Relayed = { role: "user", text: "Go on.", images: [] };

interface Config extends PiSettings {
  /** dsh's tools to lend to pi, such as `subagent`. */
  tools?: string[];
}

const routeOf = ({ provider, model }: Request = {}) => ({ provider, model });

class PiLoop {
  readonly #ctx: PiContext;
  readonly #agent: LoopAgent;
  readonly #config: Config;
  #relay: Relay | undefined;
  /** The ids of the messages that pi has. */
  #known: string[] = [];
  #last: Status | undefined;

  constructor(ctx: PiContext, agent: LoopAgent, config: Config) {
    this.#ctx = ctx;
    this.#agent = agent;
    this.#config = config;
  }

  async step(): Promise<StepEnd> {
    const { session, phase } = this.#agent;
    const { turn, step, abort } = phase;
    const { signal } = abort;
    const request = await this.#request(turn, step, signal);
    await this.#ctx.sessions.flush(session);
    const { relay, input } = await this.#catchUp();
    const log = new StepLog(this.#ctx, session, { turn, step }, this.#last?.usage ?? {});
    const onMessage = (message: Relayed, status: Status) => log.write(message, status);
    const stepped = relay.step({ input, request, signal, onText: (text) => log.stream(text), onMessage });
    const status = await stepped.catch((cause) => {
      this.close();
      throw cause;
    });
    const { state, cause, error } = status.cycle ?? {};
    this.#known.push(...log.ids);
    this.#last = status;
    if (signal.aborted) log.interrupt(status);
    if (signal.aborted || error) this.close();
    signal.throwIfAborted();
    if (cause === "truncated") return { kind: "max-tokens" };
    if (error) throw new Error(error);
    return state === "completed" ? { kind: "completed" } : null;
  }

  /** A hook may end a turn between two steps, and leave pi waiting for the next. */
  onIdle(): void {
    if (this.#isMidTurn) this.close();
  }

  close(): void {
    this.#relay?.close();
    this.#relay = this.#last = undefined;
  }

  get #isMidTurn(): boolean {
    return this.#last?.cycle?.state === "running";
  }

  /** The session's model, unless the entry names one. A model that was asked for a subagent wins over both. */
  async #request(turn: number, step: number, signal: AbortSignal): Promise<Request | undefined> {
    const { session, options, dispatch } = this.#agent;
    const logged = session.requestHeader?.()?.config;
    const seed = async () => ({ ...logged, ...routeOf(options) });
    const config = await dispatch.waterfall("agent/request", { turn, step, signal }, seed);
    if (config.provider && config.model && !isDeepStrictEqual(config, logged)) {
      session.append("request/header", { header: { config }, reason: logged ? "change" : "initial" });
    }
    const parent = this.#ctx.agents.get(session.header.parentSession ?? "");
    const inherited = [parent?.options, parent?.session.requestHeader?.()?.config].map(routeOf);
    const isAskedFor =
      session.header.origin === "subagent" && !inherited.some((route) => isDeepStrictEqual(route, routeOf(config)));
    return this.#config.model && !isAskedFor ? undefined : config;
  }

  /** Gives the input that pi has not seen. If the log holds anything else that is new, pi is begun again from it. */
  async #catchUp(): Promise<{ relay: Relay; input: Relayed[] }> {
    const messages = this.#agent.session.deriveMessages().filter((message) => !isPrompting(message));
    const known = new Set(this.#known);
    const firstNew = messages.findLastIndex((message) => known.has(message.id) || !isInput(message)) + 1;
    const [earlier, fresh] = [messages.slice(0, firstNew), messages.slice(firstNew)];
    const convert = (part: typeof messages) => Promise.all(part.map((message) => relayed(this.#ctx, message)));
    // dsh may compact its log in the middle of a turn. pi finishes that turn with what it has.
    const isInStep =
      (this.#isMidTurn && this.#agent.phase.step > 1) ||
      (!this.#isMidTurn &&
        isDeepStrictEqual(
          earlier.map(({ id }) => id),
          this.#known,
        ));
    if (!this.#relay || this.#relay.isClosed || !isInStep) {
      this.close();
      const { id, session } = this.#agent;
      const { tools: _, ...settings } = this.#config;
      const history = await convert(earlier);
      this.#relay = await Relay.open(this.#ctx, {
        id,
        session,
        settings,
        history,
        lent: this.#lent(),
        only: this.#only(),
      });
      this.#known = earlier.map(({ id }) => id);
    }
    this.#known.push(...fresh.map(({ id }) => id));
    const input = fresh.length > 0 || this.#isMidTurn ? await convert(fresh) : [GO_ON];
    return { relay: this.#relay, input };
  }

  /** A subagent that dsh has denied some of its tools is denied pi's of the same name. */
  #only(): string[] | undefined {
    const names = (agent: LoopAgent) => this.#ctx.tools.schemas(agent).map((tool) => tool.name);
    const own = names(this.#agent);
    const parent = this.#ctx.agents.get(this.#agent.session.header.parentSession ?? "");
    const isRestricted = parent && names(parent).some((name) => PI_TOOLS.includes(name) && !own.includes(name));
    return isRestricted ? PI_TOOLS.filter((name) => own.includes(name)) : undefined;
  }

  #lent(): Tools {
    const [ctx, agent] = [this.#ctx, this.#agent];
    const schemas = ctx.tools.schemas(agent).filter(({ name }) => this.#config.tools?.includes(name));
    const specs = schemas.map(({ name, description, parameters }) => ({
      name,
      description,
      parameters: JSON.stringify(parameters),
    }));
    return {
      list: () => specs,
      needsApproval: () => undefined,
      async run({ name, arguments: input }, signal) {
        const call = { callId: randomUUID(), name, arguments: JSON.parse(input), agent, signal };
        const { content, isError } = await ctx.tools.execute(call);
        return { ...(await contentOf(ctx, content)), failed: isError };
      },
    };
  }
}

export function apply(ctx: PiContext, given?: Config | null): void {
  const config = given ?? {};
  const { tools = [], ...settings } = config;
  checkPi(settings);
  if (!Array.isArray(tools)) throw new Error("tools must be a list of the names of dsh's tools");
  const loops = new Map<LoopAgent, PiLoop>();
  const adopt = (agent: LoopAgent) => {
    if (!agent.step) throw new Error(`${name} does not know this dsh's agent loop; turn the entry off`);
    const loop = new PiLoop(ctx, agent, config);
    loops.set(agent, loop);
    agent.step = () => loop.step();
  };
  const release = (agent: LoopAgent) => {
    loops.get(agent)?.close();
    loops.delete(agent);
  };
  ctx.agents.list().forEach(adopt);
  ctx.on("agent/created", ({ agent }) => adopt(agent));
  ctx.on("agent/status", ({ agent, status }) => status === "idle" && loops.get(agent as LoopAgent)?.onIdle());
  ctx.on("agent/disposed", ({ agent }) => release(agent as LoopAgent));
  ctx.effect(() => async () => {
    const handBack = async (agent: LoopAgent) => {
      delete agent.step;
      agent.cancel({ kind: "user" }, { keepInbox: true });
      await agent.whenIdle();
      release(agent);
    };
    await Promise.allSettled([...loops.keys()].map(handBack));
  });
}
