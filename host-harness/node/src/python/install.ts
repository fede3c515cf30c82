// Building the shared environment. The requirements, trial, lock file and stamp are those of the command line.

import { spawn } from "node:child_process";
import * as fs from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { messageOf } from "../errors.ts";
import { leadsInto, pathFolders, pythonFolder } from "../folders.ts";

const LIMIT_MS = 15 * 60_000;
const KEPT_OUTPUT = 900;

/** Written first, so that a half-made environment is known to be ours. */
const REQUIREMENTS = "pbot-requirements.lock";
/** Written last. It holds the requirements that were verified. */
const STAMP = "pbot-ready";

const INTERPRETERS = ["python3", "python3.14", "python3.13", "python3.12", "python3.11"];
const IS_SUITABLE = "import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 11))";
/** Node has no `flock`. The lock belongs to the open file, so it lasts until pbot and every pip have closed that. */
const TAKE_LOCK = "import fcntl; fcntl.flock(3, fcntl.LOCK_EX)";
const PIP = ["-m", "pip", "--isolated", "--no-input", "--no-cache-dir", "--disable-pip-version-check"];
const INSTALL = ["install", "--quiet", "--no-deps", "--only-binary=:all:", "--retries=2"];
/** No key reaches the libraries' code. */
const INHERITED = /^(HOME|LANG|LC_\w+|TMPDIR|PYENV_ROOT|\w+_PROXY|SSL_CERT_\w+|\w+_CA_BUNDLE)$/i;

const shipped = (name: string): string => fs.readFileSync(new URL(`../../component/${name}`, import.meta.url), "utf8");

const inside = (name: string): string => join(pythonFolder(), name);

const textOf = (name: string) => (fs.existsSync(inside(name)) ? fs.readFileSync(inside(name), "utf8") : undefined);

const succeeds = async (work: Promise<void>) => (await Promise.allSettled([work]))[0].status === "fulfilled";

const orSay = (failure: string) => (cause: unknown) => Promise.reject(new Error(`${failure}: ${messageOf(cause)}`));

/** Throws if something that pbot must not use or change is in the environment's place. */
export function isReady(): boolean {
  const venv = pythonFolder();
  const refuse = (fault: string): never => {
    throw new Error(`${venv} ${fault}. Move it away, then run /pbot python setup.`);
  };
  const found = fs.lstatSync(venv, { throwIfNoEntry: false });
  if (!found) return false;
  if (found.isSymbolicLink()) refuse("is a symbolic link");
  const config = textOf("pyvenv.cfg");
  if (config === undefined) {
    return !fs.existsSync(inside(REQUIREMENTS)) && fs.readdirSync(venv).length > 0 && refuse("holds other data");
  }
  if (/^\s*include-system-site-packages\s*=\s*true\s*$/im.test(config)) refuse("inherits the system's packages");
  return textOf(STAMP) === shipped("requirements.lock") && fs.existsSync(inside("bin/python"));
}

/** The folders on `PATH` that a model working in `root` cannot have put a program in. */
function trustedFolders(root: string): string[] {
  // A workspace that holds the home folder also holds the user's own installations.
  return pathFolders().filter((folder) => leadsInto(root, homedir()) || !leadsInto(root, folder));
}

class Installer {
  readonly #folders: string[];
  readonly #lock: number;
  readonly #signal: AbortSignal;

  constructor(root: string, lock: number, signal: AbortSignal) {
    this.#folders = trustedFolders(root);
    this.#lock = lock;
    this.#signal = signal;
  }

  async prepare(verify: boolean): Promise<void> {
    const system = await this.#findInterpreter();
    await this.#run(system, "-c", TAKE_LOCK).catch(orSay("could not take the installers' lock"));
    if (isReady() && !verify) return;
    const requirements = shipped("requirements.lock");
    const existed = fs.existsSync(inside("pyvenv.cfg"));
    fs.mkdirSync(pythonFolder(), { recursive: true });
    fs.writeFileSync(inside(REQUIREMENTS), requirements);
    if (!existed || !(await succeeds(this.#verify()))) {
      // A check that was cut short says nothing against the environment.
      this.#signal.throwIfAborted();
      fs.writeFileSync(inside(STAMP), "");
      if (!(await succeeds(this.#pip("--version")))) await this.#create(system);
      await this.#install().catch(orSay("could not install the libraries"));
      await this.#verify().catch(async (cause) => {
        if (!existed) throw cause;
        // The versions are right, so files must be damaged.
        await this.#install("--force-reinstall").catch(orSay("could not reinstall the libraries"));
        await this.#verify();
      });
    }
    if (!isReady()) fs.writeFileSync(inside(STAMP), requirements);
  }

  async #findInterpreter(): Promise<string> {
    for (const python of INTERPRETERS.flatMap((name) => this.#folders.map((folder) => join(folder, name)))) {
      if (fs.existsSync(python) && (await succeeds(this.#run(python, "-c", IS_SUITABLE)))) return python;
    }
    throw new Error(
      "Python 3.11 or newer, with venv and ensurepip, is not on PATH. Install it, then run /pbot python setup.",
    );
  }

  async #create(system: string): Promise<void> {
    // `venv` keeps links to an interpreter that has since been removed.
    const programs = fs.existsSync(inside("bin")) ? fs.readdirSync(inside("bin")) : [];
    for (const path of programs.map((name) => inside(`bin/${name}`))) if (!fs.existsSync(path)) fs.unlinkSync(path);
    await this.#run(system, "-m", "venv", ".venv").catch(orSay("could not make the environment"));
  }

  async #verify(): Promise<void> {
    // With no index, this succeeds only if every version is already right.
    await this.#install("--no-index").catch(orSay("the installed versions are not the locked ones"));
    await this.#pip("check").catch(orSay("the libraries conflict"));
    await this.#run(inside("bin/python"), "-c", shipped("trial.py")).catch(orSay("the trial calculation failed"));
  }

  #install(...options: string[]): Promise<void> {
    return this.#pip(...INSTALL, `--requirement=.venv/${REQUIREMENTS}`, ...options);
  }

  #pip(...words: string[]): Promise<void> {
    return this.#run(inside("bin/python"), ...PIP, ...words);
  }

  #run(python: string, ...words: string[]): Promise<void> {
    const env = {
      ...Object.fromEntries(Object.entries(process.env).filter(([name]) => INHERITED.test(name))),
      PATH: this.#folders.join(delimiter),
      PIP_CONFIG_FILE: "/dev/null",
      MPLCONFIGDIR: inside(".mpl"),
    };
    return new Promise((resolve, reject) => {
      this.#signal.throwIfAborted();
      const options = { cwd: dirname(pythonFolder()), env, signal: this.#signal };
      const child = spawn(python, ["-I", ...words], { ...options, stdio: ["ignore", "pipe", "pipe", this.#lock] });
      let output = "";
      const keep = (piece: string) => {
        output = (output + piece).slice(-KEPT_OUTPUT);
      };
      for (const stream of [child.stdout, child.stderr]) stream?.setEncoding("utf8").on("data", keep);
      child.on("error", reject).on("close", (status) => (status === 0 ? resolve() : reject(new Error(output.trim()))));
    });
  }
}

/** Builds or repairs the environment. Unless `verify` is set, a stamp is proof enough. */
export async function install(root: string, verify: boolean, stop: AbortSignal): Promise<void> {
  const limit = AbortSignal.timeout(LIMIT_MS);
  fs.mkdirSync(dirname(pythonFolder()), { recursive: true });
  // The file is never removed, or two installers could each hold a lock on their own copy.
  const lock = fs.openSync(`${pythonFolder()}.lock`, "a");
  try {
    await new Installer(root, lock, AbortSignal.any([stop, limit])).prepare(verify);
  } catch (cause) {
    throw limit.aborted ? new Error("preparing Python took more than 15 minutes") : cause;
  } finally {
    fs.closeSync(lock);
  }
}
