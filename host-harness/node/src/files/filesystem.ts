// The `filesystem` import over the real disk.

import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Secrets } from "../secrets.ts";
import type { filesystem } from "../wit.ts";
import { at, fail, lookUp, READ, withFile } from "./access.ts";
import { apply } from "./apply.ts";
import { type Guard, protection } from "./guard.ts";

const MAX_READ_BYTES = 64 << 20;

function metadata(found: fs.BigIntStats): filesystem.Metadata {
  const unusual = found.isSymbolicLink() ? "symlink" : "other";
  const kind = found.isFile() ? "file" : found.isDirectory() ? "directory" : unusual;
  return { kind, size: found.size, modifiedNs: found.mtimeNs < 0n ? 0n : found.mtimeNs };
}

function readMasked(file: number, size: number, offset: number, length: number, secrets: Secrets): filesystem.Chunk {
  const lead = Math.min(offset, secrets.margin);
  const start = offset - lead;
  const buffer = Buffer.allocUnsafe(Math.min(lead + length + secrets.margin, size - start));
  let filled = 0;
  for (let got = -1; got !== 0 && filled < buffer.length; filled += got) {
    got = fs.readSync(file, buffer, filled, buffer.length - filled, start + filled);
  }
  const bytes = buffer.subarray(0, filled);
  const masked = secrets.mask(bytes, lead, lead + length);
  return { bytes: bytes.subarray(lead, lead + length), masked };
}

export function guardedFilesystem(guard: Guard, secrets: Secrets): typeof filesystem {
  const visible = (given: string, { path, zone } = guard.resolve(given)) =>
    zone === "hidden" ? fail("denied", protection(given, zone) as string) : path;

  const stat = (given: string) => {
    const path = join(visible(dirname(given)), basename(given));
    const found = lookUp(visible(given, { path, zone: guard.zone(path) }));
    return found && metadata(found);
  };

  const read = (path: string, offset: bigint, length: number) => {
    if (length > MAX_READ_BYTES) fail("failed", `${path}: one read takes at most ${MAX_READ_BYTES} bytes`);
    return withFile(visible(path), READ, (file) => {
      const found = fs.fstatSync(file);
      if (!found.isFile()) {
        fail("failed", `${path} is ${found.isDirectory() ? "a folder" : "a pipe or a device"}, not a regular file`);
      }
      return readMasked(file, found.size, Math.min(Number(offset), found.size), length, secrets);
    });
  };

  const list = (path: string, after: Buffer, limit: number) => {
    const folder = visible(path);
    if (!fs.statSync(folder).isDirectory()) fail("failed", `${path} is not a folder`);
    // By the names that the guest is given, which differ from the disk's where those are not UTF-8.
    const names = fs.readdirSync(folder, "buffer").map((raw) => ({ raw, shown: Buffer.from(raw.toString()) }));
    const later = names.filter(({ shown }) => shown.compare(after) > 0).sort((a, b) => a.shown.compare(b.shown));
    const entries: filesystem.DirEntry[] = [];
    for (const { raw } of later) {
      if (entries.length === limit) break;
      const name = raw.toString();
      const isHidden = guard.zone(join(folder, name)) === "hidden";
      const found = isHidden ? undefined : lookUp(Buffer.concat([Buffer.from(`${folder}/`), raw]));
      if (found) entries.push({ name, metadata: metadata(found) });
    }
    return entries;
  };

  return {
    resolve: (path) => at(path, () => guard.resolve(path)),
    stat: (path) => at(path, () => stat(path)),
    read: (path, offset, length) => at(path, () => read(path, offset, length)),
    list: (path, after, limit) => at(path, () => list(path, Buffer.from(after), limit)),
    apply: (changes, grant) => apply(guard, changes, grant),
  };
}
