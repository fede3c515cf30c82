// A user's home and workspace, and ways to wait that never depend on how fast the machine is.

import assert from "node:assert/strict";
import { type ChildProcess, execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual, promisify } from "node:util";
import manifest from "../../../host-harness/node/package.json" with { type: "json" };

export const PROJECT = resolve(import.meta.dirname, "../../..");
export const TARBALL = join(PROJECT, `dist/pbot-${manifest.version}.tgz`);
export const PBOT = resolve(PROJECT, process.env.CARGO_TARGET_DIR ?? "target", "release/pbot");

/** Only a test that is failing ever waits this long. */
export const PATIENCE_MS = 180_000;

export const run = promisify(execFile);

export async function until<T>(what: string, probe: () => T | Promise<T>): Promise<NonNullable<T>> {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const found = await probe();
    if (found) return found;
    if (Date.now() > deadline) throw new Error(`gave up waiting until ${what}`);
    await sleep(10);
  }
}

/** Waits until `probe` gives `expected`. If it never does, the failure shows the difference. */
export async function becomes(probe: () => unknown, expected: unknown): Promise<void> {
  let found: unknown;
  await until("it is as expected", async () => {
    found = await probe();
    return isDeepStrictEqual(found, expected);
  }).catch((cause) => assert.deepEqual(found, expected) ?? Promise.reject(cause));
}

/** The loopback address that a server prints once it listens. */
export async function addressOf(name: string, server: ChildProcess): Promise<string> {
  let output = "";
  server.stdout?.on("data", (piece) => {
    output += piece;
  });
  const [address] = await until(`${name} listens`, () => {
    assert.equal(server.exitCode, null, output);
    return /http:\/\/127\.0\.0\.1:\d+(?=\D)/.exec(output);
  });
  return address;
}

export async function end(child: ChildProcess | undefined, signal: NodeJS.Signals): Promise<void> {
  if (child?.kill(signal)) await once(child, "exit");
}

export class Scratch {
  readonly base = realpathSync(mkdtempSync(join(tmpdir(), "pbot-test-")));
  readonly home = join(this.base, "home");
  readonly root: string;
  readonly env: Record<string, string>;

  constructor(workspace = "project") {
    this.root = join(this.base, workspace);
    for (const folder of [this.home, this.root]) mkdirSync(folder, { recursive: true });
    const programs = [
      dirname(process.execPath),
      dirname(PBOT),
      join(PROJECT, "tests/hosts/node_modules/.bin"),
      process.env.PATH,
    ];
    this.env = { HOME: this.home, PATH: programs.join(delimiter), npm_config_offline: "true" };
  }

  /** A relative path is in the workspace. */
  write(path: string, content: string | object): void {
    const file = resolve(this.root, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, typeof content === "string" ? content : JSON.stringify(content));
  }

  /** The JSON that the command line prints, be it a result or an error. */
  async pbot(...words: string[]) {
    const { stdout } = await run(PBOT, ["--json", ...words], { cwd: this.root, env: this.env }).catch((error) => error);
    return JSON.parse(stdout);
  }

  /** The process that holds the workspace's lock. Linux only. */
  async owner(): Promise<number> {
    const { ino } = statSync(join(this.root, ".pbot/owner.lock"));
    const held = new RegExp(`POSIX +ADVISORY +WRITE (\\d+) \\S+:${ino} `);
    // A reading can miss a line while other processes take and release locks.
    return Number((await until("the workspace has an owner", () => held.exec(readFileSync("/proc/locks", "utf8"))))[1]);
  }

  /** A killed host's children may still be writing here. */
  remove(): void {
    rmSync(this.base, { recursive: true, force: true, maxRetries: 20 });
  }
}
