// Owning a workspace: a lock that the system releases when the process ends, and a socket that says who holds it.

import * as fs from "node:fs";
import { connect, createServer, type Server, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, PbotError } from "./errors.ts";
import { STORE } from "./folders.ts";

const SOCKET = "owner.sock";
const LOCK = "owner.lock";
const MAX_SOCKET_PATH_BYTES = 100;
const MAX_LINE = 64 << 10;
/** How long another process may hold the workspace without answering, as one does while it starts or reads. */
const MAX_WAIT_MS = 10_000;
const SQLITE_BUSY = 5;

/** How an owner answers other processes. */
export interface Holder {
  /** Such as `dsh`. */
  name: string;
  /** Whether another process may have the workspace for the asking. */
  mayYield(): boolean;
  /** Must lead to `release`. */
  leave(): void;
}

function prepare(folder: string): void {
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  // A checkout can bring its own `.pbot`, whose links would lead pbot's writes elsewhere.
  const found = fs.lstatSync(folder);
  if (!found.isDirectory()) throw new Error("it is not a plain folder");
  if (found.uid !== process.geteuid?.()) throw new Error("it belongs to another user");
  const link = fs.readdirSync(folder, { withFileTypes: true }).find((entry) => entry.isSymbolicLink());
  if (link) throw new Error(`${join(folder, link.name)} is a symbolic link`);
  if (found.mode & 0o077) fs.chmodSync(folder, 0o700);
  // Also later, since a kill or a full disk may have come between the folder and this file.
  const ignoreFile = join(folder, ".gitignore");
  if (!fs.statSync(ignoreFile, { throwIfNoEntry: false })?.size) fs.writeFileSync(ignoreFile, "*\n");
}

/** Node cannot lock a file, but SQLite can: an exclusive transaction holds a POSIX lock, as other hosts do. */
function tryLock(folder: string): DatabaseSync | undefined {
  const lock = new DatabaseSync(join(folder, LOCK));
  try {
    lock.exec("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE");
    return lock;
  } catch (cause) {
    lock.close();
    if ((cause as { errcode?: number }).errcode === SQLITE_BUSY) return undefined;
    throw cause;
  }
}

/** A socket's path may hold only about 100 bytes, so a long one is reached through a link. */
function withSocketPath<T>(folder: string, open: (path: string) => T): T {
  if (Buffer.byteLength(join(folder, SOCKET)) <= MAX_SOCKET_PATH_BYTES) return open(join(folder, SOCKET));
  const near = fs.mkdtempSync(join(tmpdir(), "pbot-"));
  try {
    fs.symlinkSync(folder, join(near, "w"));
    return open(join(near, "w", SOCKET));
  } finally {
    fs.rmSync(near, { recursive: true });
  }
}

/** The first line as JSON, or nothing if the other end leaves or makes no sense. */
function firstLine(socket: Socket): Promise<unknown> {
  const line = new Promise<string>((resolve) => {
    let text = "";
    socket.setEncoding("utf8").setTimeout(MAX_WAIT_MS, () => socket.destroy());
    socket.on("error", () => socket.destroy()).on("close", () => resolve(""));
    socket.on("data", (piece) => {
      text += piece;
      if (text.includes("\n")) resolve(text.slice(0, text.indexOf("\n")));
      else if (text.length > MAX_LINE) socket.destroy();
    });
  });
  return line.then(JSON.parse).catch(() => undefined);
}

/** An owner's refusal, which names it. One that yields, and one that is gone, say nothing. */
async function knock(folder: string, name: string): Promise<string | undefined> {
  const socket = withSocketPath(folder, (path) => connect(path));
  socket.write(`${JSON.stringify({ hello: { build: name, component: null } })}\n`);
  const welcome = (await firstLine(socket)) as { Err?: { message?: string } } | undefined;
  socket.destroy();
  return welcome?.Err?.message;
}

async function answer(socket: Socket, holder: Holder): Promise<void> {
  const greeting = await firstLine(socket.unref());
  if (greeting === "stop" || (greeting && holder.mayYield())) holder.leave();
  else if (greeting) {
    const message =
      `this workspace's owner is ${holder.name} (process ${process.pid}); ` +
      "use pbot there, stop its specialists, or run `pbot stop`";
    socket.write(`${JSON.stringify({ Err: { code: "OWNER_MISMATCH", message } })}\n`);
  }
  socket.end();
}

export class Ownership {
  readonly #folder: string;
  readonly #lock: DatabaseSync;
  #server: Server | undefined;

  private constructor(folder: string, lock: DatabaseSync) {
    this.#folder = folder;
    this.#lock = lock;
  }

  static async take(root: string, name: string): Promise<Ownership> {
    const folder = join(root, STORE);
    const deadline = performance.now() + MAX_WAIT_MS;
    let refusal: string | undefined;
    try {
      prepare(folder);
      do {
        // Asking comes first, since an owner loses a POSIX lock if any code in its process reads that file.
        refusal = await knock(folder, name);
        const lock = refusal ? undefined : tryLock(folder);
        if (lock) return new Ownership(folder, lock);
        await sleep(5 + Math.random() * 20);
      } while (!refusal && performance.now() < deadline);
    } catch (cause) {
      throw new PbotError("STORAGE_FAILED", `cannot use ${folder}: ${messageOf(cause)}`);
    }
    if (refusal) throw new PbotError("OWNER_MISMATCH", refusal);
    throw new PbotError("OWNER_BUSY", `another process holds ${root} and does not answer`);
  }

  listen(holder: Holder, onFault: (cause: unknown) => void): void {
    fs.rmSync(join(this.#folder, SOCKET), { force: true });
    const server = createServer((socket) => answer(socket, holder).catch(onFault)).on("error", onFault);
    this.#server = withSocketPath(this.#folder, (path) => server.listen({ path, exclusive: true }).unref());
  }

  release(): void {
    this.#server?.close();
    fs.rmSync(join(this.#folder, SOCKET), { force: true });
    this.#lock.close();
  }
}
