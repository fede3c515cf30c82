// The real pi as the agent loop of the real dsh.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { DSH, Dsh } from "./support/dsh.ts";
import { DOT_PNG } from "./support/harness.ts";
import { ModelServer } from "./support/model.ts";
import { installPi, isFromPi, noProcessLeft, PI_TOOLS, processNamed } from "./support/runner.ts";
import { run, TARBALL, until } from "./support/scratch.ts";

const [dsh, model] = [new Dsh(), await ModelServer.start()];
const { scratch } = dsh;
installPi(scratch, dsh.options.env, model.baseUrl);
await dsh.install(model.baseUrl);
after(async () => {
  await dsh.stop("SIGTERM");
  model.close();
  await noProcessLeft(scratch);
  scratch.remove();
});

async function restart(...rows: object[]): Promise<void> {
  await dsh.stop("SIGTERM");
  dsh.patch({ id: "pbot", config: { python: false, runners: { pi: { idleSeconds: 0 } } } }, ...rows);
  await dsh.start();
}

async function lastTurn() {
  await dsh.idle();
  const events = await dsh.history();
  return events.slice(events.findLastIndex(({ type }) => type === "turn/start"));
}

test("dsh's own loop delegates to a fresh pi, with the model that was asked for", async () => {
  const tool = { provider: "pi", toolName: "subagent_pi", maxDepth: "provider-managed" };
  await restart(
    { id: "pbot-pi-subagent", disabled: false, config: { model: "mock/m" } },
    {
      id: "pbot-pi-subagent-tool",
      disabled: false,
      config: { ...tool, agentOptions: { provider: "mock", model: "m2" } },
    },
  );
  await dsh.prompt("The word is quince.", "queue", [{ type: "image", mediaType: "image/png", data: DOT_PNG }]);
  (await model.coordinator()).call("subagent_pi", { description: "Count", prompt: "Count the pears." });
  const child = (await model.specialist()).call("bash", { command: "pwd" });
  assert.deepEqual([isFromPi(child), child.body.model, child.count("quince")], [true, "m2", 0]);
  assert.match((await model.specialist()).say("Eleven pears.").lastResult, /\/project/);
  assert.match((await model.coordinator()).say("Noted.").lastResult, /Eleven pears/);
  await dsh.idle();
  await noProcessLeft(scratch);
});

test("a specialist in dsh works in pi, and killing that pi leaves none of its commands", async () => {
  const { text, succeeded } = await dsh.command("agent start Sleep --name P --runner pi");
  assert(succeeded, text);
  const request = (await model.specialist()).call("bash", { command: "sleep 902" });
  assert.deepEqual(request.tools.sort(), PI_TOOLS);
  await processNamed(scratch, "sleep 902");
  process.kill(await processNamed(scratch, "pi"), "SIGKILL");
  assert.match((await model.coordinator()).say("It died.").transcript, /pi was killed by SIGKILL/);
  await dsh.idle();
  await noProcessLeft(scratch);
});

test("with the entry on, pi takes over the session, and its steps are in dsh's log", async () => {
  await restart({ id: "pbot-pi-loop", disabled: false, config: { tools: ["subagent"] } });
  await dsh.prompt("What was the word?");
  const first = await model.specialist();
  assert.deepEqual([isFromPi(first), first.tools.sort()], [true, [...PI_TOOLS, "subagent"].sort()]);
  assert.match(first.transcript, /quince[\s\S]*Eleven pears[\s\S]*It died\.\nWhat was the word\?$/);
  assert.match(JSON.stringify(first.body), /data:image\//);
  await dsh.steer("And write down medlar.");
  first.call("write", { path: "word.txt", content: "quince" });
  assert.equal((await model.specialist()).say("Quince, and medlar.").texts.at(-1), "And write down medlar.");
  const turn = await lastTurn();
  const kinds = ["assistant/message", "tool/call", "tool/result", "assistant/chunk", "turn/end"];
  assert.deepEqual(
    [...new Set(turn.map(({ type }) => type))].filter((type) => kinds.includes(type)),
    kinds,
  );
  assert.partialDeepStrictEqual(turn.at(-1), { data: { reason: { kind: "completed" } } });
  assert.partialDeepStrictEqual(
    turn.findLast(({ type }) => type === "assistant/message"),
    { data: { usage: { inputTokens: 60, outputTokens: 10 } } },
  );
  assert(existsSync(join(scratch.root, "word.txt")));
});

test("pi delegates through dsh's own tool, to a pi that knows nothing of the conversation", async () => {
  await dsh.prompt("Delegate.");
  const task = { description: "Count", prompt: "Count the plums.", run_in_background: false };
  (await model.specialist()).call("subagent", task);
  const child = (await model.specialist()).say("Seven plums.");
  assert.deepEqual([isFromPi(child), child.count("quince"), child.count("Count the plums")], [true, 0, 1]);
  assert.match((await model.specialist()).say("Seven.").lastResult, /Seven plums/);
  await dsh.idle();
});

test("pi follows the model that is chosen in dsh", async () => {
  await dsh.selectModel("m2");
  await dsh.prompt("Who are you now?");
  const request = (await model.specialist()).say("Another.");
  assert.deepEqual([request.body.model, request.count("Seven plums")], ["m2", 1]);
  await dsh.idle();
});

test("stopping a turn ends pi's command, and a provider's refusal fails the turn", async () => {
  await dsh.prompt("Sleep.");
  (await model.specialist()).call("bash", { command: "sleep 903" });
  await processNamed(scratch, "sleep 903");
  await dsh.abort();
  assert.partialDeepStrictEqual((await lastTurn()).at(-1), { data: { reason: { kind: "aborted" } } });
  await noProcessLeft(scratch);

  await dsh.prompt("Awake?");
  const request = await model.specialist();
  assert.match(request.lastResult, /unknown outcome/);
  request.refuse(400, "no such thing");
  assert.match(JSON.stringify((await lastTurn()).at(-1)), /"error".*no such thing/);
});

test("killing dsh leaves no pi, and with the entry off dsh's own loop has all that pi did", async () => {
  await dsh.prompt("Sleep again.");
  (await model.specialist()).call("bash", { command: "sleep 904" });
  await processNamed(scratch, "sleep 904");
  await until("the call is in the log", async () => (await dsh.history()).at(-1)?.type === "tool/call");
  await dsh.stop("SIGKILL");
  await noProcessLeft(scratch);
  await restart();
  await dsh.prompt("Which words?");
  const request = (await model.coordinator()).say("Both.");
  assert.match(request.transcript, /quince[\s\S]*Quince, and medlar\.[\s\S]*Seven plums[\s\S]*Which words\?/);
  assert.partialDeepStrictEqual((await lastTurn()).at(-1), { data: { reason: { kind: "completed" } } });
});

test("a headless task runs in pi and exits, and is refused under a read-only policy", async () => {
  await dsh.stop("SIGTERM");
  await run(DSH, ["plugin", "--profile", "headless", "add", TARBALL], dsh.options);
  dsh.patch({ id: "pbot", config: { python: false } }, { id: "pbot-pi-loop", disabled: false });
  const task = (env = {}) =>
    run(DSH, ["--profile", "headless", "Count."], { ...dsh.options, env: { ...dsh.options.env, ...env } });
  const ran = task();
  assert(isFromPi((await model.specialist()).say("Eleven.")));
  assert.equal((await ran).stdout.trim(), "Eleven.");
  await assert.rejects(task({ DSH_PERMISSION_MODE: "read-only" }), { stderr: /takes no read-only work/ });
});
