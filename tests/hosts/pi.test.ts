import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { journey } from "./support/journey.ts";
import { PI, Pi } from "./support/pi.ts";
import { run } from "./support/scratch.ts";

const pi = new Pi();
const { model, ok } = await journey("pi", pi);

test("a specialist uses pi's shell in its own folder, once the person agrees", async () => {
  pi.scratch.write("shed/rake", "");
  await ok("agent start tidy --name Shell --cwd shed");
  (await model.specialist()).call("bash", { command: "touch refused" });
  await (await pi.dialog()).answer("Reject");
  (await model.specialist()).call("bash", { command: "ls; exit 3 # \u202e" });
  const dialog = await pi.dialog();
  assert.match(dialog.text, /ls; exit 3 # \\u202e/);
  await dialog.answer("Approve");
  assert.match((await model.specialist()).lastResult, /rake[\s\S]*code 3/);
  assert(!existsSync(join(pi.scratch.root, "shed/refused")));
});

test("leaving a session stops its specialists", async () => {
  await ok("agent start task");
  const request = await model.specialist();
  await pi.newSession();
  await request.abandoned();
});

test("the shell can be allowed without asking, or withheld", async () => {
  await pi.stop("SIGTERM");
  await pi.start("--pbot-shell", "allow");
  await ok("agent start task");
  (await model.specialist()).call("bash", { command: "echo $VIRTUAL_ENV" });
  assert.match((await model.specialist()).lastResult, /pbot\/python\/\.venv/);
  await pi.stop("SIGTERM");
  await pi.start("--pbot-shell", "off");
  await ok("agent start task");
  assert(!(await model.specialist()).tools.includes("bash"));
});

test("a second pi in the folder is told who holds it, and in print mode works and exits", async () => {
  const print = (prompt: string) => {
    const printed = run(PI, ["-p", prompt], pi.options);
    printed.child.stdin?.end();
    return printed;
  };
  assert.match((await print("/pbot status")).stderr, /OWNER_MISMATCH: this workspace's owner is pi/);
  await pi.stop("SIGTERM");
  const printed = print("Delegate, and wait.");
  (await model.coordinator()).call("pbot_agent", { action: "start", name: "A", message: "task" });
  (await model.coordinator()).call("pbot_agent", { action: "wait", agentId: "A" });
  (await model.specialist()).say("the report");
  assert.match((await model.coordinator()).say("All done.").transcript, /the report/);
  assert.deepEqual({ ...(await printed) }, { stdout: "All done.\n", stderr: "" });
});

test("in the terminal, a command is answered and Escape gives up a wait", async () => {
  const { press, shows, exited } = await pi.startTerminal();
  await shows("Trust project folder?");
  press("\r");
  await shows("[Extensions]");
  press("/pbot agent start task --name Slow\r");
  await shows("has its task queued");
  const request = await model.specialist();
  press("/pbot agent wait Slow\r");
  await shows("Escape stops waiting");
  press("\x1b");
  await shows("You stopped waiting");
  press("/pbot agent stop Slow\r");
  await request.abandoned();
  await shows("stopped");
  press("\x04");
  await exited();
});
