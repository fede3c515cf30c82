// The Python environment that all of a user's workspaces share.

import type { Python } from "../capabilities.ts";
import { messageOf } from "../errors.ts";
import { pythonFolder } from "../folders.ts";
import type { tools } from "../wit.ts";
import { install, isReady } from "./install.ts";

function storedState(): tools.PythonState {
  try {
    return isReady() ? { tag: "ready", val: pythonFolder() } : { tag: "unprepared" };
  } catch (cause) {
    return { tag: "error", val: messageOf(cause) };
  }
}

/** A bash command that finds the environment's Python first, if it is ready. */
export function withPython(command: string): string {
  if (storedState().tag !== "ready") return command;
  const activate = `export VIRTUAL_ENV='${pythonFolder().replaceAll("'", "'\\''")}' PYTHONNOUSERSITE=1`;
  return `${activate}; PATH="$VIRTUAL_ENV/bin:$PATH"; unset PYTHONHOME PYTHONPATH; ${command}`;
}

/** Nothing here rejects: a failure shows in the state. */
export class SharedPython {
  readonly #life = new AbortController();
  #running = 0;
  #error: string | undefined;

  /** No program in the workspace `root` is run. */
  lendTo(root: string): Python {
    return { state: () => this.#state(), prepare: () => this.#attempt(root, true) };
  }

  async prepareIfAbsent(root: string): Promise<void> {
    if (storedState().tag === "unprepared") await this.#attempt(root, false);
  }

  /** Ends any installation. The next one takes up what it left. */
  close(): void {
    this.#life.abort();
  }

  #state(): tools.PythonState {
    if (this.#running > 0) return { tag: "preparing" };
    const stored = storedState();
    return stored.tag === "unprepared" && this.#error ? { tag: "error", val: this.#error } : stored;
  }

  async #attempt(root: string, verify: boolean): Promise<void> {
    this.#running++;
    this.#error = await install(root, verify, this.#life.signal).then(() => undefined, messageOf);
    this.#running--;
  }
}
