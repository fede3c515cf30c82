// Opening files, and the errors of the `filesystem` import, which it gives by throwing their payload.

import * as fs from "node:fs";
import { codeOf, messageOf } from "../errors.ts";
import type { filesystem } from "../wit.ts";

/** Neither follows a link that was slipped in after the guard looked, nor waits on a FIFO. */
export const READ = fs.constants.O_RDONLY | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK | fs.constants.O_NOCTTY;

export function fail(tag: filesystem.FsError["tag"], val: string): never {
  throw { tag, val };
}

const isMissing = (cause: unknown): boolean => ["ENOENT", "ENOTDIR"].includes(codeOf(cause) ?? "");

/** Runs `work` on a path from the guest, and turns what the system throws into an `fs-error`. */
export function at<T>(path: string, work: () => T): T {
  if (!path.startsWith("/") || path.includes("\0")) {
    fail("failed", `${JSON.stringify(path)} is not a valid absolute path`);
  }
  try {
    return work();
  } catch (cause) {
    if (!Error.isError(cause)) throw cause;
    if (isMissing(cause)) fail("not-found", `${path} does not exist`);
    const isDenied = ["EACCES", "EPERM", "EROFS"].includes(codeOf(cause) ?? "");
    fail(isDenied ? "denied" : "failed", `${path}: ${messageOf(cause)}`);
  }
}

export function lookUp(path: string | Buffer): fs.BigIntStats | undefined {
  try {
    return fs.lstatSync(path, { bigint: true, throwIfNoEntry: false });
  } catch (cause) {
    if (isMissing(cause)) return undefined;
    throw cause;
  }
}

export function withFile<T>(path: string, flags: number | string, work: (file: number) => T, mode?: number): T {
  const file = fs.openSync(path, flags, mode);
  try {
    return work(file);
  } finally {
    fs.closeSync(file);
  }
}
