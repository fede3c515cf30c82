// `cargo install`, with the checkout out of sight and only its compiled dependencies lent.

import { existsSync, mkdirSync, mkdtempSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { PBOT, PROJECT, run } from "../hosts/support/scratch.ts";

const RELEASE = dirname(PBOT);
/** Under the release folder: the host's build, and the two halves of the guest's. */
const BUILDS = [".", "guest/component", "guest/wasm32-wasip2/component"];
const SOURCES = ["guest", "host-harness", "wit", "examples", "dist"].map((folder) => join(PROJECT, folder));

/** A new target folder that holds everything compiled but pbot's own crates. */
async function lendDependencies(): Promise<string> {
  const target = mkdtempSync(join(dirname(RELEASE), "install-"));
  for (const build of BUILDS) {
    // Cargo rewrites its own records in place, so only the compiler's output may be linked.
    for (const [part, how] of Object.entries({ deps: "-al", build: "-a", ".fingerprint": "-a" })) {
      const [from, to] = [join(RELEASE, build, part), join(target, "release", build, part)];
      const names = readdirSync(from).filter((name) => !name.includes("pbot") && !name.endsWith(".o"));
      mkdirSync(to, { recursive: true });
      if (names.length > 0) await run("cp", [how, ...names, to], { cwd: from });
    }
  }
  return target;
}

/** Runs a command for which these folders are empty, and these files are no programs. */
export function without(paths: string[], command: string[], cwd = "/") {
  const masks = paths.flatMap((path) => (existsSync(`${path}/.`) ? ["--tmpfs", path] : ["--bind", "/dev/null", path]));
  return run("bwrap", ["--dev-bind", "/", "/", "--die-with-parent", ...masks, ...command], { cwd });
}

/** The wasm target's folder, and every Node and npm on PATH. */
export async function wasmTargetAndNode(): Promise<string[]> {
  const { stdout } = await run("rustc", ["--print", "target-libdir", "--target", "wasm32-wasip2"]);
  const folders = process.env.PATH?.split(delimiter) ?? [];
  const programs = folders.flatMap((folder) => ["node", "npm"].map((name) => join(folder, name))).filter(existsSync);
  return [dirname(stdout.trim()), ...new Set(programs.map((program) => realpathSync(program)))];
}

/** Installs into `root`, and gives the program's path. */
export async function install(root: string, source: string[], hidden: string[] = []): Promise<string> {
  // Hidden too, so that no clone is left in it.
  const clones = join(process.env.CARGO_HOME ?? join(homedir(), ".cargo"), "git");
  mkdirSync(clones, { recursive: true });
  const target = await lendDependencies();
  try {
    // Optimizing the host would take minutes, and prove nothing more.
    const quick = ["--config", "profile.release.package.pbot.opt-level=0"];
    const command = ["cargo", "install", "--locked", "--root", root, "--target-dir", target, ...quick, ...source];
    await without([...SOURCES, clones, ...hidden], command);
  } finally {
    rmSync(target, { recursive: true, force: true });
  }
  return join(root, "bin/pbot");
}
