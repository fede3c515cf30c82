// One instance of the component, within its caps.

import { readFileSync } from "node:fs";
import { createContext, Script } from "node:vm";
import { type ImportObject, instantiate, type Root } from "../component/pbot.js";
import { codeOf, messageOf, PbotError } from "./errors.ts";
import { Wasi } from "./wasi.ts";
import type { types } from "./wit.ts";

/** An instance that passes a cap is replaced, and other work carries on. */
export interface Caps {
  /** Of linear memory, checked before each call; 1 GiB. */
  memoryBytes?: number;
  /** For one command or tick; 30 seconds. */
  callMs?: number;
}

/** The imports of pbot's own interfaces, by their names without a version. */
export type Lent = Record<string, object>;

/** After one of these the instance is of no more use. */
export class Trap extends Error {}

/** The call ran out of time while it waited, as for a slow disk, so nothing that it was given is to blame. */
export class Stall extends Trap {}

/** A call that is cut off has stalled if it computed for less than this share of its time. */
const STALLED_SHARE = 0.1;

const modules = new Map<string, WebAssembly.Module>();

function compiled(name: string): WebAssembly.Module {
  const module =
    modules.get(name) ?? new WebAssembly.Module(readFileSync(new URL(`../component/${name}`, import.meta.url)));
  modules.set(name, module);
  return module;
}

// jco tries `promising` on every export and drops the result. Where that throws, V8 takes 6 ms to word each error.
const quiet: typeof WebAssembly = Object.create(WebAssembly, { promising: { value: () => undefined } });

// A script's timeout is the one way to stop WebAssembly that runs on this thread.
const timed = new Script("work()");
const timedScope = createContext({});

export class Instance {
  readonly #wasi = new Wasi();
  readonly #memories: WebAssembly.Memory[] = [];
  readonly #exports: Root;
  readonly #caps: Required<Caps>;

  constructor(lent: Lent, { memoryBytes = 2 ** 30, callMs = 30_000 }: Caps = {}) {
    this.#caps = { memoryBytes, callMs };
    const imports = { ...this.#wasi.imports(), ...lent } as unknown as ImportObject;
    const instantiateCore = (module: WebAssembly.Module, linked: WebAssembly.Imports) => {
      const core = new WebAssembly.Instance(module, linked);
      this.#memories.push(...Object.values(core.exports).filter((item) => item instanceof WebAssembly.Memory));
      return core;
    };
    this.#exports = instantiate(compiled, imports, instantiateCore, { shim: { globals: { WebAssembly: quiet } } });
  }

  /** The catalog as JSON, from an instance that is lent nothing. */
  static catalog(): string {
    const absent = new Proxy({}, { get: () => () => undefined });
    const names = ["storage", "model", "filesystem", "tools", "process", "http"];
    const lent = Object.fromEntries(names.map((name) => [`pbot:engine/${name}`, absent]));
    return new Instance(lent).run((exports) => exports.command.catalog());
  }

  /** Throws a `PbotError` for the engine's refusal, and a `Trap` for anything else. */
  run<T>(call: (exports: Root) => T): T {
    const { memoryBytes, callMs } = this.#caps;
    if (this.#memories.some((memory) => memory.buffer.byteLength > memoryBytes)) {
      throw new Trap(`it grew past its cap of ${memoryBytes} bytes`);
    }
    timedScope.work = () => call(this.#exports);
    const before = process.threadCpuUsage();
    try {
      return timed.runInContext(timedScope, { timeout: callMs }) as T;
    } catch (thrown) {
      if (codeOf(thrown) === "ERR_SCRIPT_EXECUTION_TIMEOUT") {
        const { user, system } = process.threadCpuUsage(before);
        if ((user + system) / 1000 < callMs * STALLED_SHARE) throw new Stall(messageOf(thrown));
      }
      if (Error.isError(thrown)) throw new Trap(`${messageOf(thrown)} ${this.#wasi.stderr}`.trim());
      const { code, message } = thrown as types.Error;
      throw new PbotError(code.toUpperCase().replaceAll("-", "_"), message);
    } finally {
      timedScope.work = undefined;
    }
  }
}
