// A running engine: it runs commands, ticks, and replaces an instance that traps.

import { realpathSync } from "node:fs";
import { join } from "node:path";
import { Calls } from "./calls.ts";
import type { Http, Model, Python, Tools } from "./capabilities.ts";
import { messageOf, PbotError } from "./errors.ts";
import { guardedFilesystem } from "./files/filesystem.ts";
import { Guard } from "./files/guard.ts";
import { libraryFolder, storeFile, userSkillsFolder } from "./folders.ts";
import { lend } from "./imports.ts";
import { type Caps, Instance, type Lent, Stall, Trap } from "./instance.ts";
import { Ownership } from "./owner.ts";
import { Runners } from "./runner/runners.ts";
import type { PiSettings } from "./runner/settings.ts";
import { Secrets } from "./secrets.ts";
import { SqliteStorage } from "./storage.ts";
import { type Caller, checkCaller, checkInput, optional, text, whole } from "./validate.ts";
import type { command, driver, types } from "./wit.ts";

const RETRY_TICK_MS = 1000;
const MAX_TIMER_MS = 2 ** 31 - 1;
/** Traps in a row that no outcome explains, after which the work in hand is given up as on a restart. */
const MAX_UNEXPLAINED_TRAPS = 2;

/** A committed change. It is a hint for viewers: commands give the truth. */
export interface Change {
  type: string;
  session?: string;
  [field: string]: unknown;
}

export interface Setup {
  /** The workspace folder. */
  root: string;
  model: Model;
  tools?: Tools;
  python?: Python;
  /** With none, bots talk with no other home. */
  http?: Http;
  /** `{ pi: {} }` allows specialists to work in pi's loop, whose tools run unguarded, with no sandbox. */
  runners?: { pi?: PiSettings };
  /** The name that `status` and other processes see; `node`. */
  host?: string;
  /** By default `~/.agents/skills`. */
  skillFolders?: string[];
  /** Files and folders to hide from agents, beside the usual ones. */
  hidden?: string[];
  /** Masked in commands' input, files and tool output. By default, the values of variables named `*_API_KEY`. */
  secrets?: string[];
  limits?: driver.Limits;
  caps?: Caps;
  /** Close when another process wants the workspace and nothing is live. */
  yields?: boolean;
  onChange?(change: Change): void;
  /** Told of a fault that no call can report. By default it is a process warning. */
  onFault?(message: string): void;
}

export interface CallOptions {
  /** Also render the result for people. */
  wantText?: boolean;
  /** A person typed this as words, so dates are read and times shown in the local time zone. */
  typed?: boolean;
  /** Gives up waiting. The work goes on. */
  signal?: AbortSignal;
}

interface Command {
  caller: types.Caller;
  invocation: command.Invocation;
  reply: PromiseWithResolvers<command.Reply>;
}

export class Engine {
  readonly #setup: Setup;
  readonly #options: driver.Options;
  readonly #ownership: Ownership;
  readonly #storage: SqliteStorage;
  readonly #calls = new Calls(() => this.#tickBy(0));
  readonly #lent: Lent;
  readonly #secrets: Secrets;
  readonly #pending = new Set<Command>();
  /** Replies wait for the tick, so that whoever gets one has already been told of its changes. */
  readonly #replies: (() => void)[] = [];
  #instance: Instance;
  #alarm: { at: number; clear(): void } | undefined;
  #unexplainedTraps = 0;
  #live = false;
  #hasYielded = false;
  #closedBy: PbotError | undefined;

  /** Becomes the workspace's owner, and opens it as after a restart. */
  static async open(setup: Setup): Promise<Engine> {
    const { maxSteps, maxConcurrentCalls, maxCalls } = setup.limits ?? {};
    const options: driver.Options = {
      host: text("host", setup.host ?? "node"),
      workspaceRoot: realpathSync.native(text("root", setup.root)),
      skillFolders: setup.skillFolders ?? [userSkillsFolder()],
      limits: {
        maxSteps: optional(whole, "maxSteps", maxSteps),
        maxConcurrentCalls: optional(whole, "maxConcurrentCalls", maxConcurrentCalls),
        maxCalls: optional(whole, "maxCalls", maxCalls),
      },
    };
    const ownership = await Ownership.take(options.workspaceRoot, options.host);
    let storage: SqliteStorage | undefined;
    try {
      storage = new SqliteStorage(storeFile(options.workspaceRoot), join(libraryFolder(), "library.db"));
      return new Engine(setup, options, ownership, storage);
    } catch (cause) {
      storage?.close();
      ownership.release();
      throw cause;
    }
  }

  private constructor(setup: Setup, options: driver.Options, ownership: Ownership, storage: SqliteStorage) {
    this.#setup = setup;
    this.#options = options;
    this.#ownership = ownership;
    this.#storage = storage;
    const secrets = new Secrets(setup.secrets);
    this.#secrets = secrets;
    if (setup.http) setup.http.onSecret = (secret) => secrets.add(secret);
    this.#lent = lend({
      storage: storage.imports,
      filesystem: guardedFilesystem(new Guard(options.workspaceRoot, setup.hidden), secrets),
      model: setup.model,
      tools: setup.tools && secrets.masking(setup.tools),
      python: setup.python,
      http: setup.http,
      runners: new Runners(options.workspaceRoot, setup.runners?.pi, secrets),
      calls: this.#calls,
    });
    this.#instance = this.#instantiate({ tag: "restart" });
    const holder = { name: options.host, mayYield: () => this.#mayYield(), leave: () => this.close() };
    ownership.listen(holder, (cause) => this.#fault(cause));
    this.#tickBy(0);
  }

  /** A specialist is live or work is under way, so that closing now would end it. */
  get live(): boolean {
    return this.#live;
  }

  /** Also after `pbot stop`, after yielding, and after a fault that a new instance could not mend. */
  get isClosed(): boolean {
    return this.#closedBy !== undefined;
  }

  /** It closed only because another process asked for the workspace, and so cut nothing short. */
  get hasYielded(): boolean {
    return this.#hasYielded;
  }

  /** Runs a command. Actions such as `wait` resolve when their work is over. A refusal is a `PbotError`. */
  async call(caller: Caller, name: string, input: object | string, options: CallOptions = {}): Promise<command.Reply> {
    const { wantText = false, typed, signal } = options;
    const typistOffset = typed ? Math.round(new Date().getTimezoneOffset() * -60) : undefined;
    const masked = this.#secrets.maskText(checkInput(input));
    const invocation = { name: text("the command", name), input: masked, wantText, typistOffset };
    const call: Command = { caller: checkCaller(caller), invocation, reply: Promise.withResolvers() };
    signal?.throwIfAborted();
    if (this.#closedBy) throw this.#closedBy;
    const giveUp = () => this.#pending.delete(call) && call.reply.reject(signal?.reason);
    signal?.addEventListener("abort", giveUp);
    this.#attempt(call);
    this.#tickBy(0);
    return call.reply.promise.finally(() => signal?.removeEventListener("abort", giveUp));
  }

  /** Stores the results that have arrived, abandons the work in flight, and frees the workspace. */
  close(): void {
    if (this.#calls.hasEnded) this.#turn();
    this.#shut(new PbotError("UNAVAILABLE", "the engine has stopped"));
  }

  #mayYield(): boolean {
    if (this.#closedBy) return true;
    if (!this.#setup.yields) return false;
    // What is live is known only as of the last tick.
    this.#turn();
    this.#hasYielded = !this.#live && !this.#alarm && this.#pending.size === 0;
    return this.#hasYielded;
  }

  #shut(error: PbotError): void {
    if (this.#closedBy) return;
    this.#closedBy = error;
    this.#live = false;
    this.#alarm?.clear();
    this.#calls.cancelAll();
    for (const call of this.#pending) call.reply.reject(error);
    this.#pending.clear();
    for (const reply of this.#replies.splice(0)) reply();
    try {
      this.#storage.close();
    } catch (cause) {
      this.#fault(cause);
    }
    this.#ownership.release();
  }

  #fault(cause: unknown): void {
    (this.#setup.onFault ?? process.emitWarning)(`pbot: ${messageOf(cause)}`);
  }

  #instantiate(opening: driver.Opening): Instance {
    const instance = new Instance(this.#lent, this.#setup.caps);
    instance.run(({ driver }) => driver.open(this.#options, opening));
    return instance;
  }

  #reload(trap: Trap, asRestart = false): void {
    try {
      this.#storage.rollBack();
      if (asRestart) this.#calls.cancelAll();
      this.#instance = this.#instantiate(asRestart ? { tag: "restart" } : { tag: "reload", val: this.#calls.ids() });
      this.#tickBy(0);
    } catch (cause) {
      this.#shut(new PbotError("UNAVAILABLE", `cannot reload the engine: ${messageOf(cause)}`));
    }
    this.#fault(`the engine trapped: ${trap.message}`);
  }

  #attempt(call: Command): void {
    this.#pending.delete(call);
    try {
      const outcome = this.#instance.run(({ command }) => command.call(call.caller, call.invocation));
      if (outcome.tag === "done") {
        this.#replies.push(() => call.reply.resolve(outcome.val));
      } else {
        call.invocation.continuation = outcome.val.continuation;
        this.#pending.add(call);
        this.#tickBy(outcome.val.retryAt);
      }
    } catch (cause) {
      if (!(cause instanceof Trap)) {
        call.reply.reject(cause);
        return;
      }
      const advice = "the engine crashed in this call and was reloaded; check whether it took effect";
      call.reply.reject(new PbotError("UNAVAILABLE", `${advice}. Cause: ${cause.message}`));
      this.#reload(cause);
    }
  }

  /** All that arrives before the event loop's next turn shares one tick, and so one commit. */
  #tickBy(time: bigint | number | undefined): void {
    const at = Number(time ?? Infinity);
    if (this.#closedBy || at >= (this.#alarm?.at ?? Infinity)) return;
    this.#alarm?.clear();
    const delay = Math.min(at - Date.now(), MAX_TIMER_MS);
    const timer = delay > 0 ? setTimeout(() => this.#turn(), delay) : setImmediate(() => this.#turn());
    this.#alarm = { at, clear: () => timer[Symbol.dispose]() };
  }

  #turn(): void {
    this.#alarm?.clear();
    this.#alarm = undefined;
    const changes = this.#tick();
    for (const call of [...this.#pending]) if (!this.#closedBy) this.#attempt(call);
    for (const reply of this.#replies.splice(0)) reply();
    for (const change of this.#setup.onChange ? changes : []) {
      try {
        this.#setup.onChange?.(JSON.parse(change));
      } catch (cause) {
        this.#fault(cause);
      }
    }
  }

  /** Returns the changes. */
  #tick(): string[] {
    this.#calls.beforeTick();
    try {
      const progress = this.#instance.run(({ driver }) => driver.tick());
      this.#calls.afterTick();
      this.#unexplainedTraps = 0;
      this.#live = progress.live;
      this.#tickBy(this.#calls.hasEnded ? 0 : progress.nextTickAt);
      return progress.changes;
    } catch (cause) {
      if (cause instanceof Stall) this.#reload(cause);
      else if (cause instanceof Trap) this.#afterTrappedTick(cause);
      else this.#afterFailedTick(cause);
      return [];
    }
  }

  #afterTrappedTick(trap: Trap): void {
    if (!this.#calls.afterTrap()) this.#unexplainedTraps++;
    if (this.#unexplainedTraps <= MAX_UNEXPLAINED_TRAPS) {
      this.#reload(trap, this.#unexplainedTraps === MAX_UNEXPLAINED_TRAPS);
    } else {
      this.#shut(new PbotError("UNAVAILABLE", `the engine keeps crashing: ${trap.message}`));
    }
  }

  #afterFailedTick(error: unknown): void {
    for (const call of this.#pending) call.reply.reject(error);
    this.#pending.clear();
    this.#tickBy(Date.now() + RETRY_TICK_MS);
    this.#fault(`a tick failed, and will be tried again: ${messageOf(error)}`);
  }
}
