// Passing lines to and from a child, until it ends or is told to.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFile } from "node:fs/promises";
import type { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Pipes } from "../calls.ts";
import type { Secrets } from "../secrets.ts";
import type { process as wit } from "../wit.ts";

const MAX_LINE_MIB = 64;
const MAX_STDERR_BYTES = 4096;
/** More than any prefix that a line is known by. */
const HEAD_BYTES = 256;
/** After its input has closed, a child has this long to leave by itself. */
const GRACE_MS = 1000;
/** Unhurried lines gather for this long, so that each does not cost the engine a tick. */
const NAP_MS = 15;
/** Its input closes when this process ends, however that happens. */
const WATCHDOG = "read _; kill -KILL -$1";

export interface Child {
  program: string;
  words: string[];
  launch: wit.Launch;
  /** The protocol log's path, if the user wants one. */
  log: string | undefined;
  secrets: Secrets;
}

type Note = (mark: string, text: string) => void;

/** Reads to the end, or to a line that is too long, and says whether it met one. */
async function read(
  stdout: Readable,
  { launch, secrets, log }: Child,
  { output }: Pipes,
  note: Note,
): Promise<boolean> {
  const begins = (line: string, prefixes: string[]) => prefixes.some((prefix) => line.startsWith(prefix));
  let partial: Buffer[] = [];
  let size = 0;
  const lines: string[] = [];
  let nap: NodeJS.Timeout | undefined;
  const handOver = () => {
    clearTimeout(nap);
    nap = undefined;
    if (lines.length > 0) output(lines.splice(0));
  };
  for await (let piece of stdout as AsyncIterable<Buffer>) {
    let mayNap = false;
    for (let end = piece.indexOf("\n"); end >= 0; end = piece.indexOf("\n")) {
      const bytes = Buffer.concat([...partial, piece.subarray(0, end)]);
      const head = bytes.toString("utf8", 0, HEAD_BYTES);
      const isIgnored = begins(head, launch.ignored);
      [partial, size, piece] = [[], 0, piece.subarray(end + 1)];
      mayNap = isIgnored || begins(head, launch.unhurried);
      if (isIgnored && !log) continue;
      secrets.mask(bytes);
      const line = bytes.toString();
      note("<", line);
      if (!isIgnored) lines.push(line);
    }
    if (mayNap) nap ??= setTimeout(handOver, NAP_MS);
    else handOver();
    partial.push(piece);
    size += piece.length;
    if (size > MAX_LINE_MIB << 20) {
      const head = Buffer.concat(partial, HEAD_BYTES);
      if (!begins(head.toString(), launch.ignored)) return true;
      [partial, size] = [[head], HEAD_BYTES];
    }
  }
  handOver();
  return false;
}

export async function converse(settings: Child, pipes: Pipes, signal: AbortSignal): Promise<wit.Exit> {
  const { program, words, launch, log, secrets } = settings;
  let logged = Promise.resolve();
  const note: Note = (mark, text) => {
    const entry = log && `${Date.now()} ${mark} ${text}\n`;
    // A log that cannot be written is no reason to fail the work.
    if (log && entry) logged = logged.then(() => appendFile(log, entry, { mode: 0o600 })).catch(() => {});
  };
  const child = spawn(program, words, { cwd: launch.cwd, env: { ...process.env, PBOT_CHILD: "1" }, detached: true });
  await once(child, "spawn");
  const watchdog = spawn("/bin/sh", ["-c", WATCHDOG, "pbot-watchdog", `${child.pid}`], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  const kill = () => void watchdog.stdin.destroy();
  watchdog.on("error", () => child.kill("SIGKILL"));
  signal.addEventListener("abort", kill);
  if (signal.aborted) kill();
  note("start", launch.name);

  let stderr = Buffer.alloc(0);
  child.stderr.on("data", (piece: Buffer) => {
    stderr = Buffer.concat([stderr, piece]);
    secrets.mask(stderr);
    stderr = stderr.subarray(-MAX_STDERR_BYTES);
  });
  // A child that has closed its input is about to exit, or to be found silent.
  child.stdin.on("error", () => {});
  pipes.input.on("data", (line: string) => {
    note(">", line);
    child.stdin.write(`${line}\n`);
  });
  pipes.input.on("end", () => {
    child.stdin.end();
    setTimeout(kill, GRACE_MS).unref();
  });
  const reading = read(child.stdout, settings, pipes, note).catch(() => false);
  reading.then((isOverlong) => isOverlong && kill());

  const [code, killer] = await once(child, "exit");
  kill();
  // Something that left its group may still hold the pipes.
  const drained = Promise.all([reading, finished(child.stderr).catch(() => {})]);
  const [isOverlong] = await Promise.race([drained, sleep(GRACE_MS, [false], { ref: false })]);
  for (const stream of [child.stdin, child.stdout, child.stderr]) stream.destroy();
  const ending = killer ? `was killed by ${killer}` : `exited with status ${code}`;
  const exit = { cause: isOverlong ? `wrote a line of over ${MAX_LINE_MIB} MiB` : ending, stderr: stderr.toString() };
  note("exit", `${exit.cause} ${exit.stderr}`.trimEnd());
  await logged;
  return exit;
}
