import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, rmSync } from "node:fs";
import { test } from "node:test";
import { Dsh } from "./support/dsh.ts";
import { DOT_PNG } from "./support/harness.ts";
import { journey } from "./support/journey.ts";
import { until } from "./support/scratch.ts";

const dsh = new Dsh();
const { model, ok } = await journey("dsh", dsh);

test("a specialist uses dsh's shell in its own folder, with the shared Python", async () => {
  dsh.scratch.write("shed/rake", "");
  await ok("agent start tidy --name Shell --cwd shed");
  (await model.specialist()).call("bash", { command: "ls; echo $PATH", description: "List the files" });
  assert.match((await model.specialist()).lastResult, /rake\n[^:]*\/pbot\/python\/\.venv\/bin:/);
});

test("images in dsh's input box reach a specialist, and a command with no use for them says so", async () => {
  const image = { mediaType: "image/png", data: DOT_PNG, name: "dot.png" };
  await ok("agent start --name Viewer");
  assert.match((await dsh.command("agents", [image])).text, /takes no attachments/);
  const { text, succeeded } = await dsh.command('chat {"agentId":"Viewer","files":["pears.txt"]}', [image, image]);
  assert(succeeded, text);
  const { body, transcript } = await model.specialist();
  assert.equal(JSON.stringify(body).match(/data:image\/png;base64,iVBOR/g)?.length, 2);
  assert.match(transcript, /eleven pears/);
  const [copy] = /\/\S*dot\.png/.exec(transcript) ?? assert.fail(transcript);
  assert(!existsSync(copy));
});

test("dsh's own subagent gets no role, and can use neither pbot nor its store", async () => {
  await dsh.prompt("Use a subagent.");
  const task = { description: "Try pbot", prompt: "Try pbot.", run_in_background: false };
  (await model.coordinator()).call("subagent", task);
  (await model.specialist()).call("pbot_agent", { action: "list" });
  const write = { file_path: ".pbot/note", content: "" };
  assert.match((await model.specialist()).call("write", write).lastResult, /only a main session/);
  assert.match((await model.specialist()).say("I could not.").lastResult, /is protected/);
  (await model.coordinator()).say("It could not.");
  await dsh.idle();
});

test("disabling the plugin releases its specialists, and enabling it resumes nothing", async (t) => {
  t.after(() => dsh.patch());
  await ok("agent start task --name Busy");
  const request = await model.specialist();
  await dsh.repatch([{ id: "pbot", disabled: true }], async () => !(await dsh.command("status")).succeeded);
  await request.abandoned();
  await until("the workspace is free", async () => (await dsh.scratch.pbot("status")).host === "pbot");
  await dsh.repatch([], async () => (await dsh.command("status")).succeeded);
  assert.partialDeepStrictEqual(await ok("agent status Busy"), { state: "stopped", cycle: { state: "cancelled" } });
  assert.deepEqual(model.waiting, []);
});

test("loading the plugin builds the shared Python, once another installer has let go of the lock", async (t) => {
  const { python } = dsh;
  await dsh.stop("SIGTERM");
  rmSync(python.venv, { recursive: true });
  const hold = "import fcntl, sys; fcntl.flock(file := open(sys.argv[1]), fcntl.LOCK_EX); print(flush=True); input()";
  const other = spawn("python3", ["-c", hold, `${python.venv}.lock`]);
  t.after(() => other.kill());
  await once(other.stdout, "data");
  const earlier = python.runs.length;
  await dsh.start();
  await until("it asks for the lock", () => python.runs.includes("flock", earlier));
  assert.deepEqual([(await ok("status")).python.state, existsSync(python.venv)], ["preparing", false]);
  other.stdin.end("\n");
  await until("Python is ready", async () => (await ok("status")).python.state === "ready");
});

test("a damaged store is reported, and dsh carries on", async () => {
  await dsh.scratch.pbot("stop");
  dsh.scratch.write(".pbot/store.db", "This is not a database, but it is long enough to have been one.");
  assert.match((await dsh.command("status")).text, /STORAGE_FAILED: cannot open the store/);
  await dsh.prompt("Still there?");
  assert.match((await model.coordinator()).say("Yes.").transcript, /Still there/);
});
