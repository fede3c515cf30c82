// One store and one owner, between the Node host and the command line.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { embed } from "./support/embedding.ts";
import { end, PBOT, PROJECT, type Scratch, until } from "./support/scratch.ts";

async function serve({ root, env }: Scratch) {
  const owner = spawn(PBOT, ["serve"], { cwd: root, env });
  const [said] = await once(owner.stderr, "data");
  return { owner, said: String(said) };
}

test("a conversation begun in either host goes on in the other", async (t) => {
  const { scratch, model, open } = await embed(t);
  await scratch.pbot("agent", "start", "task", "--name", "A");
  (await model.specialist()).say("first, under wasmtime 🦀");
  await scratch.pbot("agent", "wait", "A");
  await scratch.pbot("stop");

  const { engine, call, settled } = await open();
  await call("agent", { action: "resume", agentId: "A", message: "go on" });
  assert.match((await model.specialist()).say("second, under Node").transcript, /first, under wasmtime 🦀/);
  await settled("A");
  engine.close();

  await scratch.pbot("agent", "resume", "A", "go on");
  assert.match((await model.specialist()).transcript, /first, under wasmtime 🦀[\s\S]*second, under Node/);
});

test("a store made by Node, even in a half-made folder, is ignored by git and opens on the command line", async (t) => {
  const { scratch, open } = await embed(t);
  mkdirSync(join(scratch.root, ".pbot"));
  const { engine, call } = await open();
  assert.equal(readFileSync(join(scratch.root, ".pbot/.gitignore"), "utf8"), "*\n");
  await call("agent", { action: "start", name: "A" });
  engine.close();
  assert.partialDeepStrictEqual(await scratch.pbot("agent", "list"), { agents: [{ name: "A", state: "stopped" }] });
});

test("the command line's owner keeps Node out until it is killed, even without its socket", async (t) => {
  const { scratch, open } = await embed(t);
  const { owner } = await serve(scratch);
  t.after(() => end(owner, "SIGKILL"));
  await assert.rejects(open(), { code: "OWNER_MISMATCH", message: new RegExp(`process ${owner.pid}\\) is pbot`) });
  rmSync(join(scratch.root, ".pbot/owner.sock"));
  await assert.rejects(open(), { code: "OWNER_BUSY" });
  await end(owner, "SIGKILL");
  assert.equal((await (await open()).call("status", {})).host, "node");
});

test("a Node owner keeps others out until it is killed, in a folder too deep for a socket's path", async (t) => {
  const { scratch, open } = await embed(t, "deep/".repeat(30));
  const program = `const { Engine } = await import(process.argv[1]);
    await Engine.open({ root: ".", host: "my-app", model: {} });
    console.log("open"); process.stdin.resume();`;
  const library = join(PROJECT, "host-harness/node/lib/index.js");
  const owner = spawn(process.execPath, ["-e", program, library], { cwd: scratch.root, env: scratch.env });
  t.after(() => end(owner, "SIGKILL"));
  await once(owner.stdout, "data");
  const message = new RegExp(`owner is my-app \\(process ${owner.pid}\\)`);
  await assert.rejects(open(), { code: "OWNER_MISMATCH", message });
  assert.match((await scratch.pbot("status")).error.message, message);
  assert.match((await serve(scratch)).said, /already has an owner/);
  await end(owner, "SIGKILL");
  assert.equal((await scratch.pbot("status")).host, "pbot");
  assert.equal((await (await open()).call("status", {})).host, "node");
});

test("of several that open at once, exactly one wins", async (t) => {
  const { open } = await embed(t);
  const outcomes = await Promise.allSettled([open(), open(), open()]);
  assert.equal(outcomes.filter(({ status }) => status === "fulfilled").length, 1);
});

test("pbot stop ends a Node owner and its requests", async (t) => {
  const { scratch, model, open } = await embed(t);
  const { engine, start, settled } = await open();
  await start("A");
  const request = await model.specialist();
  const waiting = assert.rejects(settled("A"), { code: "UNAVAILABLE" });
  await scratch.pbot("stop");
  await Promise.all([waiting, request.abandoned(), until("the engine has closed", () => engine.isClosed)]);
  assert.equal((await scratch.pbot("agent", "status", "A")).cycle.state, "interrupted");
});

test("a store in a newer format is refused untouched", async (t) => {
  const { scratch, open } = await embed(t);
  (await open()).engine.close();
  const file = join(scratch.root, ".pbot/store.db");
  const store = new DatabaseSync(file);
  store.exec("PRAGMA user_version = 99");
  store.close();
  const before = readFileSync(file);
  await assert.rejects(open(), { code: "STORAGE_FAILED", message: /format version 99/ });
  assert.deepEqual(readFileSync(file), before);
});

test("a .pbot folder that is a link is refused", async (t) => {
  const { scratch, open } = await embed(t);
  mkdirSync(join(scratch.base, "elsewhere"));
  symlinkSync("../elsewhere", join(scratch.root, ".pbot"));
  await assert.rejects(open(), { code: "STORAGE_FAILED", message: /not a plain folder/ });
  assert.deepEqual(readdirSync(join(scratch.base, "elsewhere")), []);
});
