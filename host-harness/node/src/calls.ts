// Calls and children in flight, and the outcomes that the guest has yet to take for good.

import { Readable } from "node:stream";
import { failedOutput, failureOf, messageOf } from "./errors.ts";
import { checkTokens } from "./validate.ts";
import type { http, model, process, tools } from "./wit.ts";

/** A service's `outcome` and a child's `output` go by other names, so that the four can be told apart. */
type HttpEnded = { id: bigint; response: http.Ended["outcome"] };
type ChildEvent = { id: bigint; child: process.Output };
type Ended = model.Ended | tools.Ended | HttpEnded | ChildEvent;

const failedModel = (id: bigint, cause: unknown): model.Ended => ({
  id,
  outcome: { tag: "err", val: failureOf(cause) },
});

const failedTool = (id: bigint, cause: unknown): tools.Ended => ({ id, output: failedOutput(cause) });

const failedHttp = (id: bigint, cause: unknown): HttpEnded => ({
  id,
  response: { tag: "err", val: { tag: "unknown", val: messageOf(cause) } },
});

const failedChild = (id: bigint, cause: unknown): ChildEvent => ({
  id,
  child: { tag: "exited", val: { cause: `failed: ${messageOf(cause)}`, stderr: "" } },
});

function failureFor(ended: Ended): (id: bigint, cause: unknown) => Ended {
  if ("child" in ended) return failedChild;
  return "outcome" in ended ? failedModel : "output" in ended ? failedTool : failedHttp;
}

/** The engine's ends of a child's standard input and output. */
export interface Pipes {
  /** Lines to write. Once this ends, the child must end within a second. */
  input: Readable;
  output(lines: string[]): void;
}

export class Calls {
  /** Of the children that are running, and have not been told to end. */
  readonly #inputs = new Map<bigint, Readable>();
  readonly #running = new Map<bigint, AbortController>();
  readonly #onEnded: () => void;
  readonly #discarded = new WeakSet<Ended>();
  #ended: Ended[] = [];
  /** How many outcomes the guest has taken for good. */
  #taken = 0;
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

  spawn(id: bigint, run: (pipes: Pipes, signal: AbortSignal) => Promise<process.Exit>): void {
    const input = new Readable({ objectMode: true, read() {} });
    const output = (lines: string[]) => {
      if (!this.#inputs.has(id)) return;
      this.#ended.push({ id, child: { tag: "lines", val: lines } });
      this.#onEnded();
    };
    this.#inputs.set(id, input);
    this.#start(id, failedChild, async (signal) => {
      const exit = await run({ input, output }, signal).finally(() => this.#inputs.delete(id));
      return { id, child: { tag: "exited", val: exit } };
    });
  }

  writeLine(id: bigint, line: string): void {
    this.#inputs.get(id)?.push(line);
  }

  closeInput(id: bigint): void {
    this.#inputs.get(id)?.push(null);
    this.#inputs.delete(id);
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
    this.#inputs.clear();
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

  pollChildren(): process.Event[] {
    const eventOf = (ended: Ended, at: number) =>
      "child" in ended ? [{ id: ended.id, serial: BigInt(this.#taken + at + 1), output: ended.child }] : [];
    return this.#ended.slice(0, this.#offered).flatMap(eventOf);
  }

  beforeTick(): void {
    this.#offered = this.#suspects > 0 ? 1 : this.#ended.length;
  }

  afterTick(): void {
    this.#taken += this.#ended.splice(0, this.#offered).length;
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
    const failure = failureFor(first)(first.id, "the call ended, but its result crashed the engine and was discarded");
    this.#discarded.add(failure);
    this.#ended[0] = failure;
    return !this.#discarded.has(first);
  }
}
