// A workspace inside another agent's process. Its engine is loaded at first use, and opened again when needed.

import { existsSync } from "node:fs";
import type { Change, Engine, Setup } from "../engine.ts";
import { PbotError } from "../errors.ts";
import { storeFile } from "../folders.ts";

export class Workspace {
  readonly listeners = new Set<(change: Change) => void>();
  readonly setup: Setup;
  #engine: Engine | undefined;
  #opening: Promise<Engine> | undefined;
  #isClosed = false;

  constructor(setup: Setup) {
    const onChange = (change: Change) => {
      if (change.type === "fault") onFault(`pbot: ${change.error}`);
      for (const listener of this.listeners) listener(change);
    };
    // A host that can no longer show anything must not be brought down by the attempt.
    const onFault = (message: string) =>
      Promise.try(() => setup.onFault?.(message)).catch(() => console.error(message));
    this.setup = { ...setup, yields: true, onChange, onFault };
  }

  /** The engine, if this process owns the workspace now. */
  get current(): Engine | undefined {
    return this.#engine?.isClosed ? undefined : this.#engine;
  }

  /** Whether pbot has ever been used here. */
  get hasStore(): boolean {
    return existsSync(storeFile(this.setup.root));
  }

  async open(): Promise<Engine> {
    if (this.#isClosed) throw new PbotError("UNAVAILABLE", "pbot has been unloaded");
    if (this.current) return this.current;
    this.#opening ??= this.#load().finally(() => {
      this.#opening = undefined;
    });
    return this.#opening;
  }

  async #load(): Promise<Engine> {
    const { Engine } = await import("../engine.ts");
    this.#engine = await Engine.open(this.setup);
    return this.#engine;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.allSettled([this.#opening]);
    this.current?.close();
  }
}
