// Changing files: every change is checked, and only then is any made.

import { hash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { codeOf, messageOf } from "../errors.ts";
import type { filesystem } from "../wit.ts";
import { at, fail, lookUp, READ, withFile } from "./access.ts";
import { type Guard, protection } from "./guard.ts";

type Found = fs.BigIntStats | undefined;

const ABSENT: filesystem.Expected = { tag: "absent" };

export function apply(guard: Guard, changes: filesystem.Change[], grant: filesystem.Grant): void {
  checkPaths(guard, changes, grant);
  const found = changes.map(checkState);
  changes.forEach((change, index) => {
    try {
      make(change, found[index]);
    } catch (cause) {
      const made = changes.slice(0, index).map(describe).join(", ") || "none";
      fail("failed", `could not ${describe(change)}: ${messageOf(cause)}. Changes made before it: ${made}`);
    }
  });
}

function pathsOf({ tag, val }: filesystem.Change): string[] {
  if (tag === "mkdir") return [val];
  return tag === "move" ? [val.source, val.target] : [val.path];
}

function describe(change: filesystem.Change): string {
  return `${change.tag === "mkdir" ? "make the folder" : change.tag} ${pathsOf(change).join(" to ")}`;
}

function ancestors(path: string): string[] {
  return path === "/" ? [] : [dirname(path), ...ancestors(dirname(path))];
}

function checkPaths(guard: Guard, changes: filesystem.Change[], grant: filesystem.Grant): void {
  const isFile = new Map<string, boolean>();
  for (const change of changes) {
    for (const given of pathsOf(change)) {
      const { path, zone } = at(given, () => guard.resolve(given));
      const refusal = protection(given, zone);
      if (refusal) fail("denied", refusal);
      if (path !== given) fail("changed", `${given} now leads to ${path}`);
      if (zone === "outside" && !grant.outside.includes(path)) {
        fail("denied", `${path} is outside the workspace, and nobody approved changing it`);
      }
      if (isFile.has(path)) fail("failed", `${path} occurs twice in one set of changes`);
      isFile.set(path, change.tag !== "mkdir");
    }
  }
  const clash = [...isFile.keys()].flatMap(ancestors).find((parent) => isFile.get(parent));
  if (clash) fail("failed", `${clash} cannot be both a file and a folder`);
}

/** Returns what is known of the file that the change replaces or moves. */
function checkState({ tag, val }: filesystem.Change): Found {
  if (tag === "mkdir") return at(val, () => lookUp(val))?.isDirectory() ? undefined : expect(val, ABSENT);
  if (tag === "move") expect(val.target, ABSENT);
  const path = tag === "move" ? val.source : val.path;
  const old = expect(path, val.expected);
  if (tag !== "write") return old ?? fail("not-found", `${path} does not exist`);
  // Replacing by rename would get round the file's own permissions.
  if (old) at(path, () => fs.accessSync(path, fs.constants.W_OK));
  return old;
}

const contentOf = (path: string): Buffer => withFile(path, READ, (file) => fs.readFileSync(file));

/** Checks that `path` is as expected, and that its folder can be changed or made. */
function expect(path: string, expected: filesystem.Expected): Found {
  return at(path, () => {
    const found = lookUp(path);
    if (expected.tag === "absent") {
      if (found) fail("changed", `${path} already exists`);
    } else {
      if (!found?.isFile()) fail("changed", `${path} ${found ? "is not a regular file" : "no longer exists"}`);
      if (hash("sha256", contentOf(path)) !== expected.val) fail("changed", `${path} has changed since it was read`);
    }
    const folder = ancestors(path).find(fs.existsSync) ?? "/";
    if (!fs.statSync(folder).isDirectory()) fail("failed", `${path}: ${folder} is not a folder`);
    fs.accessSync(folder, fs.constants.W_OK);
    return found;
  });
}

function make({ tag, val }: filesystem.Change, old: Found): void {
  if (tag === "write") fill(val.path, val.bytes, old);
  else if (tag === "mkdir") makeFolder(val, 0o700);
  else if (tag === "remove") remove(val.path);
  else move(val.source, val.target, old);
}

const syncParent = (path: string): void => withFile(dirname(path), READ, fs.fsyncSync);

function makeFolder(path: string, mode = 0o777): void {
  if (lookUp(path)) return;
  makeFolder(dirname(path));
  fs.mkdirSync(path, { mode });
  syncParent(path);
}

function remove(path: string): void {
  fs.unlinkSync(path);
  syncParent(path);
}

function move(source: string, target: string, old: Found): void {
  makeFolder(dirname(target));
  if (lookUp(dirname(target))?.dev === old?.dev) {
    fs.renameSync(source, target);
    [source, target].forEach(syncParent);
  } else {
    fill(target, contentOf(source), old);
    remove(source);
  }
}

/** Puts a whole file at `path`, with the owner and mode of `like`, or changes nothing. */
function fill(path: string, bytes: Uint8Array, like: Found): void {
  makeFolder(dirname(path));
  const draft = join(dirname(path), `.pbot-${randomUUID()}.tmp`);
  const write = (file: number) => {
    fs.writeFileSync(file, bytes);
    if (like) inherit(file, like);
    fs.fsyncSync(file);
  };
  try {
    withFile(draft, "wx", write, like ? 0o600 : 0o666);
    fs.renameSync(draft, path);
  } finally {
    fs.rmSync(draft, { force: true });
  }
  syncParent(path);
}

function inherit(file: number, like: fs.BigIntStats): void {
  try {
    fs.fchownSync(file, Number(like.uid), Number(like.gid));
  } catch (cause) {
    // Only root can give a file away; for others the file becomes theirs, as with any editor.
    if (!["EPERM", "EINVAL"].includes(codeOf(cause) ?? "")) throw cause;
  }
  fs.fchmodSync(file, Number(like.mode) & 0o7777);
}
