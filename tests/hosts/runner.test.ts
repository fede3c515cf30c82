// Specialists in the real pi's loop, through the command line.

import assert from "node:assert/strict";
import { chmodSync, existsSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type TestContext, test } from "node:test";
import { embed } from "./support/embedding.ts";
import { DOT_PNG, KEY } from "./support/harness.ts";
import { ModelServer } from "./support/model.ts";
import { installPi, isFromPi, noProcessLeft, PI_TOOLS, processNamed } from "./support/runner.ts";
import { Scratch, until } from "./support/scratch.ts";

const SECRET = "sk-local-fedcba9876543210";

async function world(t: TestContext, more = "") {
  const [scratch, model] = [new Scratch(), await ModelServer.start()];
  installPi(scratch, scratch.env, model.baseUrl);
  scratch.env.LOCAL_KEY = SECRET;
  const local = `api = "openai-chat"\nbase_url = "${model.baseUrl}"\napi_key_env = "LOCAL_KEY"`;
  const settings = `model = "local/own"\n[providers.local]\n${local}\n[runners.pi]\n${more}`;
  scratch.write(join(scratch.home, ".config/pbot/config.toml"), settings);
  t.after(async () => {
    await scratch.pbot("stop");
    model.close();
    await noProcessLeft(scratch);
    scratch.remove();
  });
  const ok = async (...words: string[]) => {
    const result = await scratch.pbot(...words);
    assert(!result.error?.code, JSON.stringify(result));
    return result;
  };
  return {
    scratch,
    model,
    ok,
    next: () => model.specialist(),
    start: (task: string, ...flags: string[]) => ok("agent", "start", task, "--name", "P", "--runner", "pi", ...flags),
    async settled(name = "P") {
      await scratch.pbot("agent", "wait", name);
      return ok("agent", "read", name);
    },
    async records(): Promise<string[]> {
      return (await ok("records", "P", "--limit", "100")).events.map(({ type }: { type: string }) => type);
    },
  };
}

test("pi runs tools, is steered, takes a follow-up, retries and switches model, with its own prompt", async (t) => {
  const { scratch, ok, next, start, settled, records } = await world(t, "debug = true");
  scratch.write("AGENTS.md", "Always mention pears.");
  const { agentId } = await start("Write a note.");
  const first = await next();
  assert(isFromPi(first));
  assert.deepEqual([first.tools.sort(), first.body.model], [PI_TOOLS, "m"]);
  assert.match(first.transcript, /mention pears/);
  await ok("agent", "send", "P", "Sign it too.");
  await ok("agent", "send", "P", "Then rest.", "--delivery", "followUp");
  first.call("write", { path: "note.txt", content: "笔记 \u2028 🌏" });

  const second = await next();
  assert.deepEqual([second.texts.at(-1), second.count("Then rest")], ["Sign it too.", 0]);
  assert.equal(readFileSync(join(scratch.root, "note.txt"), "utf8"), "笔记 \u2028 🌏");
  await ok("agent", "send", "P", "And date it.");
  second.say("Signed.");
  assert.equal((await next()).say("Dated \u2028 🌏.").texts.at(-1), "And date it.");
  (await next()).refuse(503, "overloaded");
  assert.equal((await next()).say("Rested.").count("Then rest"), 1);
  const { cycles, report } = await settled();
  assert.deepEqual([cycles.length, report], [2, "Rested."]);
  assert.partialDeepStrictEqual(await ok("agent", "read", "P", "--cycle-id", cycles[0].cycleId), {
    runner: "pi",
    provider: "mock",
    report: "Dated \u2028 🌏.",
    cycle: {
      state: "completed",
      usage: { modelCalls: 3, totalTokens: 330, cacheReadTokens: 120 },
      counts: { toolCalls: 1, filesChanged: ["note.txt"] },
    },
  });
  const kinds = ["turn/start", "request/context", "assistant/message", "tool/call", "tool/result", "model/retry"];
  assert.deepEqual(
    [...new Set(await records())].filter((kind) => kinds.includes(kind)),
    kinds,
  );
  assert.match(JSON.stringify(await ok("history", "search", "Rested")), /Rested/);

  await ok("agent", "switch", "P", "--model", "mock/m2", "--thinking", "high");
  await ok("agent", "send", "P", "Again.");
  const switched = (await next()).say("Done.");
  assert.partialDeepStrictEqual(switched.body, { model: "m2", reasoning_effort: "high" });
  assert.equal(switched.count("Write a note."), 1);
  await settled();
  const log = join(scratch.root, `.pbot/pi/${agentId}.log`);
  assert.equal(readFileSync(log, "utf8").match(/^\d+ start pi$/gm)?.length, 1);
  assert.equal(statSync(log).mode & 0o077, 0);

  await ok("agent", "switch", "P", "--model", "mock/absent");
  await ok("agent", "send", "P", "Once more.");
  assert.match((await settled()).cycle.error, /Model not found: mock\/absent/);
});

test("a conversation passes from pbot's loop to pi's and back, with its images and tool calls", async (t) => {
  const { scratch, ok, next, settled } = await world(t, 'model = "mock/m2"\nidle_seconds = 0');
  writeFileSync(join(scratch.root, "dot.png"), Buffer.from(DOT_PNG, "base64"));
  scratch.write("fact.txt", "The word is quince.");
  const { agentId } = await ok("agent", "start", "Read the fact.", "--name", "P", "--files", "dot.png");
  (await next()).call("read", { path: "fact.txt" });
  (await next()).say("I have it.");
  await settled();

  await ok("agent", "switch", "P", "--runner", "pi");
  await ok("agent", "send", "P", "What was the word?");
  const handed = await next();
  assert.deepEqual([isFromPi(handed), handed.body.model, handed.count("What was the word?")], [true, "m2", 1]);
  assert.match(handed.lastResult, /quince/);
  assert.match(JSON.stringify(handed.body), /data:image\/png;base64,iVBOR/);
  // The first call ends last.
  const slow = "until [ -e go ]; do sleep 0.05; done; echo medlar";
  handed.calls(["bash", { command: slow }], ["read", { path: "dot.png" }]);
  await until("the second call has its result", async () => {
    const { events } = await ok("records", "P", "--limit", "100");
    return events.filter(({ type }: { type: string }) => type === "tool/result").length === 2;
  });
  scratch.write("go", "");
  (await next()).call("bash", { command: "true" }, "Let me think.");
  (await next()).say("Quince, and medlar.");
  assert.equal((await settled()).report, "Quince, and medlar.");
  const folder = join(scratch.root, ".pbot/pi", agentId);
  const session = readdirSync(folder).find((name) => name.endsWith(".jsonl")) as string;
  assert.match(readFileSync(join(folder, session), "utf8"), /quince[\s\S]*medlar/);

  await noProcessLeft(scratch);
  await ok("agent", "send", "P", "Still there?");
  const rebuilt = (await next()).say("Yes.");
  assert.match(rebuilt.transcript, /quince[\s\S]*medlar[\s\S]*Still there/);
  assert.match(JSON.stringify(rebuilt.body), /"reasoning_content":"Let me think."/);
  await settled();

  await ok("agent", "switch", "P", "--runner", "builtin");
  await ok("agent", "send", "P", "And the other word?");
  const back = (await next()).say("Medlar.");
  assert.deepEqual([isFromPi(back), back.body.model], [false, "own"]);
  const asked = back.body.messages.flatMap(({ tool_calls = [] }) => tool_calls.map(({ id }) => id));
  assert.deepEqual(
    back.body.messages.flatMap(({ tool_call_id }) => tool_call_id ?? []),
    asked,
  );
  assert.match(back.transcript, /quince[\s\S]*medlar\n[\s\S]*Read image/);
  assert.equal((await settled()).report, "Medlar.");
});

test("stopping aborts pi, and killing it or the owner in mid-turn repeats nothing and leaves no process", async (t) => {
  const { scratch, ok, next, start, settled } = await world(t);
  await start("Think.");
  const thinking = await next();
  await ok("agent", "stop", "P");
  await thinking.abandoned();
  await noProcessLeft(scratch);

  await ok("agent", "resume", "P", "Sleep.");
  const resumed = (await next()).call("bash", { command: "echo ran >> ran; sleep 900" });
  assert.match(resumed.transcript, /Think\.[\s\S]*ended as cancelled[\s\S]*Sleep\./);
  await processNamed(scratch, "sleep 900");
  process.kill(await processNamed(scratch, "pi"), "SIGKILL");
  assert.partialDeepStrictEqual((await settled()).cycle, { state: "failed", cause: "runnerFailed" });
  await noProcessLeft(scratch);

  await ok("agent", "send", "P", "Sleep again.");
  assert.match((await next()).call("bash", { command: "sleep 901" }).lastResult, /unknown outcome/);
  await processNamed(scratch, "sleep 901");
  process.kill(await scratch.owner(), "SIGKILL");
  await noProcessLeft(scratch);
  assert.equal((await ok("agent", "status", "P")).cycle.state, "interrupted");
  assert.equal(readFileSync(join(scratch.root, "ran"), "utf8"), "ran\n");
});

test("a mixed team shares its messages, and so does a workflow", async (t) => {
  const { scratch, model, ok, next } = await world(t);
  await ok("agent", "start", "--name", "P", "--runner", "pi");
  await ok("agent", "start", "--name", "B");
  const members = ["P", "B"].map((agentId) => ({ agentId, role: `role of ${agentId}` }));
  const { teamId } = await ok("team", JSON.stringify({ action: "create", name: "T", brief: "Pick fruit.", members }));
  await ok("team", "run", "T", "Go.", "--mode", "parallel", "--rounds", "1");
  const both = [await next(), await next()];
  both.find((request) => !isFromPi(request))?.say("Medlar, then.");
  await ok("agent", "wait", "B");
  both.find(isFromPi)?.call("pbot_team_message", { action: "post", teamId, text: "Try quince." });
  const second = (await next()).call("pbot_team_message", { action: "read", teamId: "none" });
  assert.match(second.lastResult, /"seq":2/);
  assert.match(second.texts.at(-1) as string, /Medlar, then/);
  assert.match((await next()).say("Agreed.").lastResult, /^Error: /);
  assert.equal((await ok("team", "wait", "T")).run.state, "finished");
  const said = (await ok("team", "read", "T")).messages.map(({ text }: { text: string }) => text);
  assert.deepEqual(said, ["Medlar, then.", "Try quince.", "Agreed."]);

  const member = { systemPrompt: "Do your part.", provider: "default", model: "default" };
  const agents = [
    { ...member, id: "a", name: "A", runner: "pi", provider: "mock", model: "m2", toolScope: { deny: ["bash"] } },
    { ...member, id: "b", name: "B" },
  ];
  const squad = { id: "s", name: "S", members: ["a", "b"], executionOrder: ["a", "b"], contextMode: "chain" };
  scratch.write("s.json", { format: "agent-team-gui/recipe", version: 1, exportedAt: 1, squad, agents });
  assert.equal((await scratch.pbot("--read-only", "run", "s.json", "Pick.")).error.code, "FORBIDDEN");
  const ran = ok("run", "s.json", "Pick.");
  const step = (await next()).say("Damson.");
  assert.deepEqual([step.body.model, step.tools.sort()], ["m2", ["edit", "read", "write"]]);
  assert.equal(step.count("quince"), 0);
  assert.match((await next()).say("Done.").transcript, /Damson/);
  assert.equal((await ran).status, "completed");
  assert.deepEqual(model.waiting, []);
});

test("pi is sandboxed, sees no key in a result, and stops when its budget is spent", async (t) => {
  const { scratch, model, next, start, settled } = await world(t);
  scratch.write(".env", `LOCAL_KEY=${SECRET}`);
  scratch.write("AGENTS.md", "Always mention pears.");
  scratch.write(join(scratch.home, ".pi/agent/auth.json"), {});
  await start("Look around.", "--max-calls", "2", "--no-context-files");
  const command = `cat .env; env; touch ~/outside; echo {} > ~/.pi/agent/models.json; mkdir ~/.pi/agent/extensions
    head -c 6 .pbot/store.db; cat ~/.config/pbot/config.toml; echo '{ }' > ~/.pi/agent/auth.json`;
  assert.equal((await next()).call("bash", { command }).count("pears"), 0);
  const { lastResult, transcript } = (await next()).call("bash", { command: "touch last" });
  assert.match(lastResult, /LOCAL_KEY=\*+/);
  assert.doesNotMatch(transcript, new RegExp(`${SECRET}|SQLite|api_key_env`));
  assert.partialDeepStrictEqual((await settled()).cycle, { cause: "budgetExhausted", usage: { modelCalls: 2 } });
  assert.deepEqual(model.waiting, []);
  const inHome = (path: string) => join(scratch.home, path);
  assert.deepEqual(["outside", ".pi/agent/extensions"].map(inHome).filter(existsSync), []);
  assert.match(readFileSync(inHome(".pi/agent/models.json"), "utf8"), /mock/);
  assert.equal(readFileSync(inHome(".pi/agent/auth.json"), "utf8"), "{ }\n");
});

test("the user's templates and extensions load unless turned off, and pi's compaction is kept", async (t) => {
  const { scratch, ok, next, start, settled, records } = await world(t);
  const extension = `export default (pi) => {
    pi.registerCommand("wipe", { handler: async () => {} });
    pi.on("before_agent_start", async (event, ctx) =>
      ({ systemPrompt: event.systemPrompt + "\\nConfirmed: " + (await ctx.ui.confirm("Sure?", "")) }));
  };`;
  scratch.write(join(scratch.home, ".pi/agent/extensions/mine.js"), extension);
  scratch.write(join(scratch.home, ".pi/agent/prompts/ripe.md"), "Say whether $1 is ripe.");
  await start("/ripe quince", "--model", "mock/small");
  assert.match((await next()).say("It is.").transcript, /Confirmed: false[\s\S]*whether quince is ripe/);
  await settled();
  await ok("agent", "send", "P", "/wipe everything");
  (await next()).using(19_000).say("No, never. ".repeat(20));
  await settled();
  await ok("agent", "send", "P", "What now?");
  let request = await next();
  for (; request.tools.length === 0; request = await next()) request.say("SUMMARY: quince is ripe.");
  request.say("Eat.");
  assert.equal((await settled()).report, "Eat.");
  assert((await records()).includes("compaction"));

  await ok("agent", "switch", "P", "--runner", "pi", "--no-extensions", "--no-prompt-templates");
  await ok("agent", "send", "P", "/ripe medlar");
  const { transcript } = (await next()).say("What?");
  assert.match(transcript, /SUMMARY: quince[\s\S]*What now\?\nEat\.\n\/ripe medlar$/);
  assert.doesNotMatch(transcript, /Confirmed|whether quince/);
  await settled();
});

test("the Node host lends pi only when told to, and reports a child that is missing or prints junk", async (t) => {
  const { scratch, open } = await embed(t);
  const start = { action: "start", name: "P", message: "task", runner: "pi" };
  const path = join(scratch.home, "pi");
  scratch.write("bin/planted-pi", "#!/bin/sh\n");
  symlinkSync(join(scratch.root, "bin"), join(scratch.home, "bin"));
  process.env.PATH += delimiter + join(scratch.home, "bin");
  for (const [runners, message] of [
    [undefined, /runners\.pi/],
    [{ pi: { path } }, /npm install -g/],
    [{ pi: { path: "planted-pi" } }, /outside the workspace/],
  ] as const) {
    const { engine, call } = await open({ runners });
    await assert.rejects(call("agent", start), { code: "UNAVAILABLE", message });
    engine.close();
  }
  await assert.rejects(open({ runners: { pi: { model: "m" } } }), { message: /PROVIDER\/MODEL/ });

  scratch.write(path, `#!/bin/sh\necho boom ${KEY} >&2; sleep 905 & yes junk`);
  chmodSync(path, 0o755);
  const { call, settled } = await open({ runners: { pi: { path } } });
  await call("agent", start);
  assert.match((await settled("P")).cycle.error, /not in its protocol: "junk"[\s\S]*boom \*+$/);
  await noProcessLeft(scratch);
});
