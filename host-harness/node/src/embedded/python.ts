// The shared Python environment. The `pbot` program builds it, so that there is one installer and one lock.

import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Python } from "../capabilities.ts";
import { codeOf, messageOf } from "../errors.ts";
import { pythonFolder } from "../folders.ts";
import type { tools } from "../wit.ts";

/** The installer empties its stamp before it changes anything. */
function isReady(): boolean {
  const stamp = join(pythonFolder(), "pbot-ready");
  return existsSync(join(pythonFolder(), "bin/python")) && existsSync(stamp) && statSync(stamp).size > 0;
}

/** A bash command that finds the environment's Python first, if it is ready. */
export function withPython(command: string): string {
  if (!isReady()) return command;
  const activate = `export VIRTUAL_ENV='${pythonFolder().replaceAll("'", "'\\''")}' PYTHONNOUSERSITE=1`;
  return `${activate}; PATH="$VIRTUAL_ENV/bin:$PATH"; unset PYTHONHOME PYTHONPATH; ${command}`;
}

export class SharedPython implements Python {
  #running = 0;
  #error: string | undefined;

  state(): tools.PythonState {
    if (this.#running > 0) return { tag: "preparing" };
    if (this.#error) return { tag: "error", val: this.#error };
    return isReady() ? { tag: "ready", val: pythonFolder() } : { tag: "unprepared" };
  }

  async prepare(): Promise<void> {
    // In a workspace of its own, since this process owns the real one.
    const cwd = mkdtempSync(join(tmpdir(), "pbot-"));
    this.#running++;
    this.#error = undefined;
    try {
      await promisify(execFile)("pbot", ["python", "setup"], { cwd });
    } catch (cause) {
      this.#error =
        codeOf(cause) === "ENOENT" ? "it is built by the pbot program, which is not on PATH" : messageOf(cause);
    } finally {
      this.#running--;
      rmSync(cwd, { recursive: true, force: true });
    }
  }
}
