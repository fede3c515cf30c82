// Files from a host's input box. The engine takes attachments by path, so each lies on disk for one command.

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { PbotError } from "../errors.ts";
import { commands, type Line, readJson } from "./words.ts";

export interface Attachment {
  name: string;
  data: Uint8Array;
}

function fieldsOf({ name, input }: Line): { files?: unknown } {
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
  const folder = mkdtempSync(join(tmpdir(), "pbot-attached-"));
  try {
    const paths = attachments.map(({ name, data }, index) => {
      // A folder each, since two may share a name.
      const own = join(folder, `${index + 1}`);
      const path = join(own, basename(name));
      mkdirSync(own);
      writeFileSync(path, data);
      return path;
    });
    return await run({ ...fields, files: [fields.files ?? [], paths].flat() });
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
