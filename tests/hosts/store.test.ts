// The Node host knows only SQLite, and must never start an empty store beside one in PostgreSQL.

import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { embed } from "./support/embedding.ts";

const REFUSAL = { code: "STORAGE_FAILED", message: /stored in PostgreSQL/ };

test("a workspace that is in PostgreSQL is refused untouched", async (t) => {
  const { scratch, open } = await embed(t);
  const file = join(scratch.root, ".pbot/store.db");
  const pointer = 'This workspace is stored in PostgreSQL.\n{"name":"shop","seat":"1"}\n';
  mkdirSync(join(scratch.root, ".pbot"));
  writeFileSync(file, pointer);
  await assert.rejects(open(), REFUSAL);
  assert.equal(readFileSync(file, "utf8"), pointer);
});

test("no store is made when the settings choose PostgreSQL", async (t) => {
  const { scratch, open } = await embed(t);
  process.env.PBOT_CONFIG = join(scratch.base, "postgres.toml");
  t.after(() => delete process.env.PBOT_CONFIG);
  writeFileSync(process.env.PBOT_CONFIG, "\uFEFF[store]\r\nurl = 'postgres:///pbot'\r\n");
  await assert.rejects(open(), REFUSAL);
  assert.equal(existsSync(join(scratch.root, ".pbot/store.db")), false);
});
