// A stand-in for Python that downloads nothing. Only the installers' lock is taken by the real one.

import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { Scratch } from "./scratch.ts";

export class FakePython {
  readonly venv: string;
  /** While this file exists, installing fails with its text. */
  readonly fault: string;
  readonly #log: string;

  /** Goes first on the scratch `PATH`. */
  constructor(scratch: Scratch) {
    const folder = join(scratch.base, "python");
    const real = execFileSync("python3", ["-c", "import sys; print(sys.executable)"], { encoding: "utf8" }).trim();
    this.venv = join(scratch.home, ".local/share/pbot/python/.venv");
    this.fault = join(folder, "fault");
    this.#log = join(folder, "log");
    const script = `#!/bin/sh
echo "$* $MOCK_KEY" >> '${this.#log}'
case "$*" in
  *flock*) exec '${real}' "$@" ;;
  *"-m venv"*) mkdir -p .venv/bin && cp "$0" .venv/bin/python && echo "home = /" > .venv/pyvenv.cfg ;;
  *" install "*) ! cat '${this.fault}' 2> /dev/null ;;
esac
`;
    scratch.write(join(folder, "python3"), script);
    chmodSync(join(folder, "python3"), 0o755);
    scratch.env.PATH = folder + delimiter + scratch.env.PATH;
  }

  /** The arguments of each run so far, and any key that it was given. */
  get runs(): string {
    return existsSync(this.#log) ? readFileSync(this.#log, "utf8") : "";
  }
}
