// Files from a host's input box. The engine takes attachments by path, so each lies on disk for one command.

import { hash, randomUUID } from "node:crypto";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { PbotError } from "../errors.ts";
import { commands, type Line, readJson } from "./words.ts";

const MAX_UPLOADS = 32;

export interface Attachment {
  name: string;
  data: Uint8Array;
}

function fieldsOf({ name, input }: Line): { files?: unknown; requestKey?: unknown } {
  const fields = typeof input === "string" ? readJson("the input", input) : input;
  const { actions = [] } = commands.find((command) => command.name === name) ?? {};
  const action = actions.find(({ name }) => name === "" || name === fields.action);
  if (action?.fields.some(({ name }) => name === "files")) return fields;
  throw new PbotError("USAGE", "this command takes no attachments; send them with /pbot chat or /pbot agent start");
}

/** Gives `run` the line's input, with the attachments after the files that it names. */
export async function withAttachments<T>(
  line: Line,
  attachments: Attachment[],
  run: (input: Line["input"]) => Promise<T>,
): Promise<T> {
  if (attachments.length === 0) return run(line.input);
  const fields = fieldsOf(line);
  return onDisk(attachments, fields.requestKey, (paths) =>
    run({ ...fields, files: [fields.files ?? [], paths].flat() }),
  );
}

/** A file that the management page sends, for a field of the input. If that holds a list, its path is added. */
export interface Upload {
  field: string;
  name: string;
  base64: string;
}

export function withUploads<T>(
  input: Record<string, unknown>,
  uploads: Upload[],
  run: (input: object) => Promise<T>,
): Promise<T> {
  if (uploads.length === 0) return run(input);
  if (uploads.length > MAX_UPLOADS) throw new PbotError("LIMIT_REACHED", `a call takes at most ${MAX_UPLOADS} uploads`);
  const files = uploads.map(({ name, base64 }) => ({ name, data: Buffer.from(base64, "base64") }));
  return onDisk(files, input.requestKey, (paths) => {
    const fields = new Map(Object.entries(input));
    uploads.forEach(({ field }, index) => {
      const held = fields.get(field);
      fields.set(field, Array.isArray(held) ? [...held, paths[index]] : paths[index]);
    });
    return run(Object.fromEntries(fields));
  });
}

/** A call that is repeated under its request key must have the same input, and so the same paths. */
async function onDisk<T>(attachments: Attachment[], key: unknown, run: (paths: string[]) => Promise<T>): Promise<T> {
  const folder = join(
    tmpdir(),
    `pbot-attached-${hash("sha256", `${process.pid} ${key || randomUUID()}`).slice(0, 24)}`,
  );
  mkdirSync(folder, 0o700);
  try {
    const paths = attachments.map(({ name, data }, index) => {
      // A folder each, since two may share a name.
      const own = join(folder, `${index + 1}`);
      const path = join(own, basename(name));
      mkdirSync(own);
      writeFileSync(path, data);
      return path;
    });
    return await run(paths);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
