// Model, tool and service calls in flight, and the outcomes that the guest has yet to take for good.

import { failedOutput, failureOf, messageOf } from "./errors.ts";
import { checkTokens } from "./validate.ts";
import type { http, model, tools } from "./wit.ts";

/** A service's `outcome` goes by another name, so that the three can be told apart. */
type HttpEnded = { id: bigint; response: http.Ended["outcome"] };
type Ended = model.Ended | tools.Ended | HttpEnded;

const failedModel = (id: bigint, cause: unknown): model.Ended => ({
  id,
  outcome: { tag: "err", val: failureOf(cause) },
});

const failedTool = (id: bigint, cause: unknown): tools.Ended => ({ id, output: failedOutput(cause) });

const failedHttp = (id: bigint, cause: unknown): HttpEnded => ({
  id,
  response: { tag: "err", val: { tag: "unknown", val: messageOf(cause) } },
});

export class Calls {
  readonly #running = new Map<bigint, AbortController>();
  readonly #onEnded: () => void;
  readonly #discarded = new WeakSet<Ended>();
  #ended: Ended[] = [];
  /** How many of `ended` this tick is offered. */
  #offered = 0;
  /** How many of `ended` were in a tick that trapped, and so are offered one at a time. */
  #suspects = 0;

  constructor(onEnded: () => void) {
    this.#onEnded = onEnded;
  }

  startModel(id: bigint, complete: (signal: AbortSignal) => Promise<model.Reply>): void {
    this.#start(id, failedModel, async (signal) => {
      const reply = await complete(signal);
      checkTokens(reply.tokens);
      return { id, outcome: { tag: "ok", val: reply } };
    });
  }

  startTool(id: bigint, run: (signal: AbortSignal) => Promise<tools.Output>): void {
    this.#start(id, failedTool, async (signal) => ({ id, output: await run(signal) }));
  }

  startHttp(id: bigint, request: (signal: AbortSignal) => Promise<HttpEnded["response"]>): void {
    this.#start(id, failedHttp, async (signal) => ({ id, response: await request(signal) }));
  }

  /** The call begins once the guest has returned, so that it can neither re-enter it nor use up its time. */
  #start(id: bigint, fail: (id: bigint, cause: unknown) => Ended, run: (signal: AbortSignal) => Promise<Ended>): void {
    const controller = new AbortController();
    this.#running.set(id, controller);
    queueMicrotask(async () => {
      if (!this.#running.has(id)) return;
      const ended = await run(controller.signal).catch((cause) => fail(id, cause));
      if (!this.#running.delete(id)) return;
      this.#ended.push(ended);
      this.#onEnded();
    });
  }

  cancel(id: bigint): void {
    const controller = this.#running.get(id);
    this.#running.delete(id);
    queueMicrotask(() => controller?.abort());
  }

  cancelAll(): void {
    for (const id of this.#running.keys()) this.cancel(id);
    this.#ended = [];
    this.#offered = this.#suspects = 0;
  }

  ids(): BigUint64Array {
    return BigUint64Array.from([...this.#running.keys(), ...this.#ended.map(({ id }) => id)]);
  }

  get hasEnded(): boolean {
    return this.#ended.length > 0;
  }

  pollModels(): model.Ended[] {
    return this.#ended.slice(0, this.#offered).filter((ended) => "outcome" in ended);
  }

  pollTools(): tools.Ended[] {
    return this.#ended.slice(0, this.#offered).filter((ended) => "output" in ended);
  }

  pollHttp(): http.Ended[] {
    const ended = this.#ended.slice(0, this.#offered).filter((ended) => "response" in ended);
    return ended.map(({ id, response }) => ({ id, outcome: response }));
  }

  beforeTick(): void {
    this.#offered = this.#suspects > 0 ? 1 : this.#ended.length;
  }

  afterTick(): void {
    this.#ended.splice(0, this.#offered);
    this.#suspects = Math.max(0, this.#suspects - this.#offered);
  }

  /**
   * Narrows down the outcome that made a tick trap, and turns it into a failure once it is found.
   * Says whether any outcome can be to blame.
   */
  afterTrap(): boolean {
    const [first] = this.#ended;
    if (this.#offered !== 1 || !first) {
      this.#suspects = this.#offered;
      return this.#offered > 0;
    }
    const fail = "outcome" in first ? failedModel : "output" in first ? failedTool : failedHttp;
    const failure = fail(first.id, "the call ended, but its result crashed the engine and was discarded");
    this.#discarded.add(failure);
    this.#ended[0] = failure;
    return !this.#discarded.has(first);
  }
}
