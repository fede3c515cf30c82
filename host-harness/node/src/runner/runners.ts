// The programs that the user allows as agent loops.

import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve, sep } from "node:path";
import type { Pipes } from "../calls.ts";
import { leadsInto, pathFolders, STORE } from "../folders.ts";
import type { Secrets } from "../secrets.ts";
import type { process as wit } from "../wit.ts";
import { converse } from "./pipes.ts";
import { checkPi, type PiSettings } from "./settings.ts";

const PI = "pi";

function plain(name: string): string {
  if (/^[a-z\d][a-z\d.-]*$/i.test(name)) return name;
  throw new Error(`${JSON.stringify(name)} is not a plain file name`);
}

export class Runners {
  readonly #root: string;
  readonly #pi: (PiSettings & { program: wit.Program }) | undefined;
  readonly #secrets: Secrets;
  #found: string | undefined;

  constructor(root: string, pi: PiSettings | undefined, secrets: Secrets) {
    this.#root = root;
    this.#pi = pi && { ...pi, program: checkPi(pi) };
    this.#secrets = secrets;
  }

  /** As an import does, it gives an `err` by throwing its payload. */
  describe(name: string): wit.Program {
    if (name !== PI || !this.#pi) {
      throw { tag: "declined", val: "its tools bypass pbot's guard; to allow it, set runners.pi in pbot's config" };
    }
    const wanted = this.#pi.path ?? PI;
    const isName = !wanted.includes(sep);
    const find = () => {
      if (!isName) return [resolve(wanted.replace(/^~(?=\/)/, homedir))].find(existsSync);
      // A model could have put a program in the workspace.
      const programs = pathFolders().flatMap((folder) => (leadsInto(this.#root, folder) ? [] : join(folder, wanted)));
      return programs.find((program) => existsSync(program) && !leadsInto(this.#root, program));
    };
    this.#found ??= find();
    if (this.#found) return this.#pi.program;
    throw { tag: "missing", val: `${isName ? "on PATH, outside the workspace, as" : "at"} ${wanted}` };
  }

  async run(launch: wit.Launch, pipes: Pipes, signal: AbortSignal): Promise<wit.Exit> {
    if (!this.#found) throw new Error(`${launch.name} is not allowed`);
    const folder = join(this.#root, STORE, PI, plain(launch.folder));
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    const words = launch.arguments.map(({ tag, val }) => {
      if (tag === "text") return val;
      const path = join(folder, plain(val.name));
      writeFileSync(path, val.text, { mode: 0o600 });
      return path;
    });
    const log = this.#pi?.debug ? `${folder}.log` : undefined;
    return converse({ program: this.#found, words, launch, log, secrets: this.#secrets }, pipes, signal);
  }
}
