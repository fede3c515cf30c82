// What is particular to the Node host: values from JavaScript, traps, the guard and the model client.

import assert from "node:assert/strict";
import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { judgePatch } from "../../host-harness/node/lib/embedded/write-guard.js";
import type { Caller, Model, Setup, Tools, wit } from "../../host-harness/node/lib/index.js";
import { embed, ME } from "./support/embedding.ts";
import { KEY } from "./support/harness.ts";
import { PROJECT, run, until } from "./support/scratch.ts";

const INFO = { contextWindow: 100_000, listed: true, scripted: false };
/** Far more than an ordinary call takes, even on a busy machine. */
const CAP_MS = 10_000;

const saying = (val: unknown) => ({ parts: [{ tag: "text", val }], stop: { tag: "finished" } }) as wit.model.Reply;

test("numbers and strings from JavaScript are refused, not coerced", async (t) => {
  const { open } = await embed(t);
  await assert.rejects(open({ limits: { maxSteps: -1 } }), { code: "INVALID_INPUT", message: /maxSteps.*got -1/ });
  const { engine, call } = await open();
  const callers = [{ maxCalls: -1 }, { maxCalls: "3" }, { maxCalls: 2 ** 32 }, { maxTokens: 1.5 }, { session: 7 }];
  for (const fields of [...callers, { session: "\ud800" }, { readOnly: "no" }, { role: "root" }, { maxCals: 1 }]) {
    const refusal = { code: "INVALID_INPUT", message: new RegExp(Object.keys(fields)[0]) };
    await assert.rejects(engine.call({ ...ME, ...fields } as Caller, "agent", { action: "start" }), refusal);
  }
  for (const name of [NaN, 1n, "\udc00", () => "A"]) {
    await assert.rejects(call("agent", { action: "start", name }), { code: "INVALID_INPUT", message: /^name/ });
  }
  assert.deepEqual(await call("agent", { action: "list" }), { agents: [] });
});

test("a specialist inherits the caller's effort only with its model", async (t) => {
  const efforts: Record<string, string | undefined> = {};
  const complete: Model["complete"] = async ({ route, thinking }) => {
    efforts[route.model] = thinking;
    return saying("done");
  };
  const { engine, settled } = await (await embed(t)).open({ model: { describe: () => INFO, complete } });
  const caller = { ...ME, thinking: "high" };
  await engine.call(caller, "agent", { action: "start", name: "Same", message: "go" });
  await engine.call(caller, "agent", { action: "start", name: "Other", message: "go", model: "other" });
  await Promise.all(["Same", "Other"].map((name) => settled(name)));
  assert.deepEqual(efforts, { m: "high", other: undefined });
  assert.equal(JSON.parse((await engine.call(caller, "status", {})).json).model.reasoningEffort, "high");
});

test("a host's patch gets the strictest verdict on its files, and is asked about if it names none", async (t) => {
  const { root } = (await embed(t)).scratch;
  const judge = (...lines: string[]) => judgePatch({ root } as Setup, root, { patch: lines.join("\r\n") }).kind;
  assert.equal(judge("*** Begin Patch", "*** Add File: a.txt", "+*** Add File: ../b"), "allow");
  assert.equal(judge("*** Update File: a.txt", "*** Move to: ../b.txt"), "ask");
  assert.equal(judge("*** Add File: ../b.txt", "*** Delete File: .pbot/store.db"), "deny");
  assert.equal(judge("--- a/x", "+++ b/../x"), "ask");
});

test("a component with another interface version is refused with both named", async (t) => {
  const { scratch } = await embed(t);
  const file = join(scratch.base, "other.wasm");
  const component = fs.readFileSync(join(PROJECT, "dist/pbot.wasm"), "latin1");
  fs.writeFileSync(file, component.replaceAll(/(pbot:engine\/[a-z-]+)@0\.1\.0/g, "$1@0.9.0"), "latin1");
  const built = run(process.execPath, [join(PROJECT, "host-harness/node/build.ts"), file]);
  await assert.rejects(built, { stderr: /interface version 0\.9\.0, and this host needs 0\.1\.0/ });
});

test("a reply that crashes the engine fails its own cycle and no other", async (t) => {
  const { faults, open } = await embed(t);
  const answers: ((reply: wit.model.Reply) => void)[] = [];
  const model: Model = { describe: () => INFO, complete: () => new Promise((resolve) => answers.push(resolve)) };
  const { start, settled } = await open({ model });
  for (const name of ["Good", "Bad", "Miscounted", "Late"]) await start(name);
  await until("all have asked", () => answers.length === 4);
  answers[0](saying("fine"));
  answers[1](saying(42));
  answers[2]({ ...saying("fine"), tokens: { uncachedInput: -1n, cacheRead: 0n, cacheWrite: 0n, output: 0n } });
  assert.match((await settled("Bad")).cycle.error, /crashed the engine/);
  assert.match((await settled("Miscounted")).cycle.error, /tokens\.uncachedInput/);
  answers[3](saying("still here"));
  assert.deepEqual([(await settled("Good")).report, (await settled("Late")).report], ["fine", "still here"]);
  assert.match(faults[0], /trapped/);
  assert.equal(answers.length, 4);
});

test("a call that never returns is cut off, and other work carries on", async (t) => {
  const { model, open } = await embed(t);
  let hangs = false;
  const list = () => {
    while (hangs) hangs = Date.now() > 0;
    return [];
  };
  const { call, start, settled } = await open({ tools: { list } as unknown as Tools, caps: { callMs: CAP_MS } });
  await start("A");
  const request = await model.specialist();
  hangs = true;
  const cutOff = call("agent", { action: "start", tools: ["read"] });
  hangs = false;
  await assert.rejects(cutOff, { code: "UNAVAILABLE", message: /timed out/ });
  request.say("done");
  assert.equal((await settled("A")).report, "done");
});

test("a tick that is cut off while it waits loses no answer", async (t) => {
  const { faults, model, open } = await embed(t);
  let stalls = 1;
  const tools: Tools = {
    list: () => [{ name: "weigh", description: "", parameters: '{"type":"object"}' }],
    needsApproval: () => void (stalls-- > 0 && Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)),
    run: async () => ({ text: "two kilos", images: [], failed: false }),
  };
  const { start, settled } = await open({ tools, caps: { callMs: CAP_MS } });
  await start("A");
  (await model.specialist()).call("weigh", {});
  await until("the tick is cut off", () => faults.length);
  assert.equal((await model.specialist()).say("done").lastResult, "two kilos");
  assert.partialDeepStrictEqual(await settled("A"), { report: "done", cycle: { usage: { modelCalls: 2 } } });
});

test("an instance past its memory cap is refused, and the workspace is freed", async (t) => {
  const { open } = await embed(t);
  await assert.rejects(open({ caps: { memoryBytes: 1 } }), /cap of 1 bytes/);
  assert.equal((await (await open()).call("status", {})).host, "node");
});

test("giving up a wait leaves the work running", async (t) => {
  const { model, open } = await embed(t);
  const { engine, start, settled } = await open();
  await start("A");
  const patience = new AbortController();
  const waiting = engine.call(ME, "agent", { action: "wait", agentId: "A" }, { signal: patience.signal });
  patience.abort();
  await assert.rejects(waiting, { name: "AbortError" });
  (await model.specialist()).say("done");
  assert.equal((await settled("A")).report, "done");
});

test("agents see no credential or key, and an edit keeps a file's mode", async (t) => {
  const { scratch, model, open } = await embed(t);
  scratch.write("../dotfiles/key", "private");
  fs.mkdirSync(join(scratch.home, ".ssh"));
  fs.symlinkSync("../../dotfiles/key", join(scratch.home, ".ssh/id"));
  scratch.write(".env", `KEY=${KEY}\n`);
  scratch.write("run.sh", "old\n");
  fs.chmodSync(join(scratch.root, "run.sh"), 0o751);
  await run("mkfifo", [join(scratch.root, "pipe")]);
  const tools: Tools = {
    list: () => ["env", "read"].map((name) => ({ name, description: "", parameters: '{"type":"object"}' })),
    needsApproval: () => undefined,
    run: async ({ session }) => ({ text: `${session} ${KEY}`, images: [], failed: false }),
  };
  await (await open({ tools })).start("A");
  let request = await model.specialist();
  for (const [tool, input, result] of [
    ["read", { path: `${scratch.home}/.ssh/id` }, /protected/],
    ["read", { path: "../dotfiles/key" }, /protected/],
    ["read", { path: `${scratch.home}/.config/pbot/config.toml` }, /protected/],
    ["read", { path: "pipe" }, /pipe|regular file/],
    ["read", { path: ".env" }, /KEY=\*{24}/],
    ["env", {}, /^main \*{24}$/],
    ["read", { path: "run.sh" }, /old/],
    ["edit", { path: "run.sh", oldText: "old", newText: "new" }, /run\.sh/],
  ] as const) {
    request.call(tool, input);
    request = await model.specialist();
    assert.match(request.lastResult, result);
  }
  assert.equal(request.tools.filter((name) => name === "read").length, 1);
  assert.equal(fs.readFileSync(join(scratch.root, "run.sh"), "utf8"), "new\n");
  assert.equal(fs.statSync(join(scratch.root, "run.sh")).mode & 0o777, 0o751);
});

test("a key in a command's input is neither stored nor sent", async (t) => {
  const { model, open } = await embed(t);
  const { call } = await open();
  await call("agent", { action: "start", name: "A", message: `use ${KEY}` });
  assert.match((await model.specialist()).transcript, /use \*{24}/);
  assert.match(JSON.stringify(await call("records", { agentId: "A" })), /use \*{24}/);
});

test("the model client retries an overload and a cut stream, and keeps the key out of errors", async (t) => {
  const { model, open } = await embed(t);
  const { start, settled } = await open();
  await start("A");
  (await model.specialist()).refuse(503, "overloaded");
  (await model.specialist()).say("half an ans", "");
  (await model.specialist()).say("whole");
  const usage = { modelCalls: 3, cacheReadTokens: 80 };
  assert.partialDeepStrictEqual(await settled("A"), { report: "whole", cycle: { state: "completed", usage } });
  await start("B");
  (await model.specialist()).refuse(401, `bad key ${KEY}`);
  assert.match((await settled("B")).cycle.error, /HTTP 401.*bad key \*{24}/);
});
