// What must hold in dsh and in pi alike. The steps share one installation, and each builds on those before.

import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { DOT_PNG, type Harness, KEY } from "./harness.ts";
import { ModelServer, SUMMARY } from "./model.ts";
import { until } from "./scratch.ts";

const NOTICE = "[pbot notice, not from the user]";

/** Returns what further steps need. */
export async function journey(name: string, host: Harness) {
  const model = await ModelServer.start();
  const { scratch } = host;

  /** The result of a command that must succeed. */
  async function ok(line: string) {
    const { text, succeeded } = await host.command(line.includes("{") ? line : `${line} --json`);
    assert(succeeded, text);
    return JSON.parse(text);
  }

  /** Has the main model answer a prompt, and returns what it was sent. */
  async function chat(prompt: string, answer = "Noted.") {
    await host.prompt(prompt);
    const request = (await model.coordinator()).say(answer);
    await host.idle();
    return request;
  }

  before(async () => {
    scratch.write(".agents/skills/tides/SKILL.md", "---\nname: tides\ndescription: Reading tide tables\n---\nBody\n");
    await host.install(model.baseUrl);
    await host.start();
  });

  after(async () => {
    model.close();
    await host.stop("SIGKILL").finally(() => scratch.remove());
  });

  test("the main model gets its tools, and a folder where pbot is not used stays untouched", async () => {
    const { tools } = await chat("Where do quinces grow?", "In the walled orchard.");
    const ours = tools.filter((tool) => tool.startsWith("pbot_"));
    for (const tool of ["agent", "team", "team_message", "history", "workflow"]) assert(ours.includes(`pbot_${tool}`));
    assert(!existsSync(join(scratch.root, ".pbot")));
  });

  test("commands take words or JSON, and bad input is explained", async () => {
    assert.partialDeepStrictEqual(await ok("status"), { host: name, model: { provider: "mock", model: "m" } });
    assert.match((await host.command("agents")).text, /No specialists/);
    assert.match((await host.command("teams")).text, /No teams/);
    assert.match((await host.command("help agent")).text, /\/pbot agent send AGENT-ID MESSAGE/);
    for (const [line, explanation] of [
      ["agnet", /USAGE: unknown command "agnet"; there are status/],
      ['agent {"action":', /INVALID_INPUT/],
      ["agent send A two words", /one word too many/],
      ["workflow save --definition nothing", /USAGE: definition must be one JSON object/],
      ["agent read A --limit many", /INVALID_INPUT: .*limit/],
    ] as const) {
      const { text, succeeded } = await host.command(line);
      assert.match(text, explanation);
      assert(!succeeded);
    }
  });

  test("specialists form a team on the host's model and key", async () => {
    await ok("agent start --name A");
    await ok('agent {"action":"start","name":"B"}');
    await ok('team create --name T --brief "Don\'t rush." --member A=first --member "B=second, x=y"');
    await ok("team run T discuss --mode roundRobin --rounds 1");
    const first = (await model.specialist()).say("Sloes are bitter.");
    assert.equal(first.authorization, `Bearer ${KEY}`);
    assert.match(first.transcript, /Don't rush\.[\s\S]*second, x=y/);
    assert.match(first.transcript, /Reading tide tables/);
    assert.deepEqual(
      first.tools.filter((tool) => /^(read|pbot_agent|subagent)$/.test(tool)),
      ["read"],
    );
    assert.match((await model.specialist()).say("Until the frost.").transcript, /Sloes are bitter/);
    assert.partialDeepStrictEqual(await ok("team wait T"), { run: { state: "finished", published: 2 } });
    assert.match((await model.coordinator()).say("The team is done.").transcript, /Team batches ended/);
    await host.idle();
  });

  test("the main model delegates, and its notice wakes it", async () => {
    scratch.write("agents/coordinator.md", "Count {{twice}}.");
    await host.prompt("Have someone count the pears.");
    const task = { action: "start", name: "Counter", message: "Count the pears." };
    assert.equal((await model.coordinator()).call("pbot_agent", task).count("Count {{twice}}."), 1);
    assert.match((await model.coordinator()).say("Delegated.").lastResult, /"messageStatus":"queued"/);
    await host.idle();
    scratch.write("pears.txt", "eleven pears");
    (await model.specialist()).call("read", { path: "pears.txt" }, "I should look.");
    const second = (await model.specialist()).say("There are eleven.");
    assert.match(second.lastResult, /eleven pears/);
    assert(second.body.messages.some((message) => message.reasoning_content === "I should look."));
    const woken = (await model.coordinator()).say("Eleven pears.");
    assert.deepEqual([woken.count("There are eleven."), woken.count(NOTICE)], [1, 2]);
    await host.idle();
    const usage = { uncachedInputTokens: 120, cacheReadTokens: 80, outputTokens: 20 };
    assert.partialDeepStrictEqual(await ok("agent status Counter"), { cycle: { usage } });
  });

  test("a busy main model gets its notice before its next step, and a refusal as an error", async () => {
    await host.prompt("And the plums?");
    (await model.coordinator()).call("pbot_agent", { action: "send", agentId: "Counter", message: "Count the plums." });
    const busy = await model.coordinator();
    (await model.specialist()).say("Nine plums.");
    await ok("agent wait Counter");
    busy.call("pbot_agent", { action: "status", agentId: "Nobody" });
    const next = (await model.coordinator()).say("Nine.");
    assert.match(next.lastResult, /NOT_FOUND/);
    assert.equal(next.count("Nine plums."), 1);
    await host.idle();
  });

  test("a chosen workflow takes a message before the main model, which may not start a second", async () => {
    const member = { id: "w", name: "Weigher", systemPrompt: "Weigh.", provider: "default", model: "default" };
    await ok(`workflow ${JSON.stringify({ action: "save-member", definition: member })}`);
    const definition = { name: "Scales", members: ["w"], executionOrder: ["w"] };
    await ok(`workflow ${JSON.stringify({ action: "save", definition })}`);
    await ok("workflow mode team Scales --scope next");
    const prompted = host.prompt("Weigh the medlars.");
    assert.match((await model.specialist()).say("Two kilos.").transcript, /Weigh the medlars/);
    await prompted;
    const again = { action: "run", workflowId: "Scales", task: "Again." };
    assert.equal((await model.coordinator()).call("pbot_workflow", again).count("Two kilos."), 1);
    assert.match((await model.coordinator()).say("Two.").lastResult, /already had its workflow/);
    await host.idle();
    assert.equal((await chat("Thank you.")).count("Two kilos."), 1);
    assert.partialDeepStrictEqual(await ok("workflow runs"), { runs: [{ status: "completed" }] });
  });

  test("a message that steers a turn goes to no workflow, and aborting stops the run that took one", async () => {
    await host.prompt("Think of quinces.");
    const thinking = await model.coordinator();
    await ok("workflow mode team Scales --scope next");
    await host.steer("Ripe ones.");
    thinking.say("Thinking.");
    assert.match((await model.coordinator()).say("Thought.").transcript, /Ripe ones/);
    await host.idle();
    await host.prompt("Weigh the quinces.");
    const member = await model.specialist();
    await host.abort();
    await member.abandoned();
    await host.idle();
    assert.partialDeepStrictEqual(await ok("workflow runs"), { runs: [{ status: "cancelled" }] });
    assert.equal((await chat("Never mind.")).count("Workflow runs ended"), 2);
  });

  test("a workflow saved here is in the command line's library", async () => {
    assert.match(JSON.stringify(await scratch.pbot("-C", scratch.home, "workflow", "list")), /Scales/);
  });

  test("a provider's refusal fails the cycle, and an overload is retried", async () => {
    await ok('agent send Counter "Count the figs."');
    (await model.specialist()).refuse(503, "overloaded");
    (await model.specialist()).refuse(400, "no figs allowed");
    assert.match((await model.coordinator()).say("It failed.").transcript, /no figs allowed/);
    await host.idle();
  });

  test("a specialist's question reaches the person", async () => {
    await ok('agent send Counter "Count the apples."');
    (await model.specialist()).call("ask_user", { question: "Windfalls too?" });
    const dialog = await host.dialog();
    assert.match(dialog.text, /Windfalls too\?/);
    await dialog.answer("Only sound ones.");
    assert.match((await model.specialist()).say("Forty.").lastResult, /Only sound ones/);
    (await model.coordinator()).say("Forty apples.");
    await host.idle();
  });

  test("an attached image reaches the model", async () => {
    writeFileSync(join(scratch.root, "dot.png"), DOT_PNG, "base64");
    await ok('chat Counter "And this one?" --file dot.png');
    assert.match(JSON.stringify((await model.specialist()).say("A dot.").body), /data:image\/png;base64,iVBOR/);
    (await model.coordinator()).say("Seen.");
    await host.idle();
  });

  test("the main model cannot write to the store, and must ask to write outside", async () => {
    await host.prompt("Write it down.");
    const write = async (path: string) => {
      const request = await model.coordinator();
      return request.call("write", { [host.pathField]: path, content: "fruit" });
    };
    await write(".pbot/note");
    assert.match((await write("../outside.txt")).lastResult, /is protected/);
    assert.match(await host.deny(), /outside the workspace/);
    await write("inside.txt");
    (await model.coordinator()).say("Written.");
    await host.idle();
    assert.equal(readFileSync(join(scratch.root, "inside.txt"), "utf8"), "fruit");
    assert(![".pbot/note", "../outside.txt"].some((path) => existsSync(join(scratch.root, path))));
  });

  test("history finds the host's own exchanges and the specialists'", async () => {
    assert.partialDeepStrictEqual(await ok('history search "walled orchard"'), { total: 1, matches: [{ host: name }] });
    await host.prompt("What was said of sloes?");
    (await model.coordinator()).call("pbot_history", { action: "search", query: "are bitter" });
    assert.match((await model.coordinator()).say("That they taste bad.").lastResult, /Sloes are bitter/);
    await host.idle();
    assert.equal((await ok('history search "taste bad"')).total, 1);
  });

  test("the host's own exchanges are summarised after a turn, unasked", async () => {
    const search = `history search "${SUMMARY}" --host ${name}`;
    const found = await until("a summary is written", async () => (await ok(search)).matches[0]);
    assert.partialDeepStrictEqual(found, { host: name, kind: "summary", ready: true });
  });

  test("python setup says why it failed, and then builds what the command line accepts", async () => {
    const { python } = host;
    assert.deepEqual([(await ok("status")).python, python.runs], [{ state: "unprepared" }, ""]);
    scratch.write(join(python.venv, "thesis.txt"), "mine");
    assert.match((await host.command("python setup")).text, /could not be prepared.*holds other data/);
    rmSync(join(python.venv, "thesis.txt"));
    scratch.write(python.fault, "no such wheel");
    assert.match((await host.command("python setup")).text, /could not install the libraries: no such wheel/);
    assert.equal((await ok("status")).python.state, "error");
    rmSync(python.fault);
    assert.equal((await ok("python setup")).directory, python.venv);
    assert.deepEqual((await scratch.pbot("-C", scratch.home, "status")).python, {
      state: "ready",
      directory: python.venv,
    });
    assert(!python.runs.includes(KEY));
  });

  test("the command line is told who holds the workspace", async () => {
    assert.match((await scratch.pbot("status")).error.message, new RegExp(`owner is ${name} \\(process \\d+\\)`));
  });

  test("aborting the main model's turn pauses its teams, and nothing wakes it", async () => {
    await host.prompt("Discuss again.");
    const batch = { action: "run", teamId: "T", instruction: "again", mode: "roundRobin" };
    (await model.coordinator()).call("pbot_team", batch);
    const [unanswered, turn] = [await model.coordinator(), await model.specialist()];
    await host.abort();
    await unanswered.abandoned();
    await host.idle();
    turn.say("A last word.");
    await ok("agent wait A");
    const paused = { run: { state: "paused", cause: "coordinatorStopped", published: 1 } };
    assert.partialDeepStrictEqual(await ok("team status T"), paused);
    const next = await chat("Where were we?");
    assert.match(next.transcript, /Where were we\?[\s\S]*coordinatorStopped/);
  });

  test("after kill -9 it is all there, nothing resumes, and each notice comes once", async () => {
    await ok('agent send Counter "Count the medlars."');
    await model.specialist();
    await host.stop("SIGKILL");
    await host.start();
    const stopped = { state: "stopped", cycle: { state: "interrupted" } };
    assert.partialDeepStrictEqual(await ok("agent status Counter"), stopped);
    assert.equal((await ok("team read T")).messages.length, 3);
    assert.equal((await ok('history search "walled orchard"')).total, 1);
    const next = await chat("Back again.");
    assert.match(next.transcript, /Back again\.[\s\S]*"interrupted"/);
    assert.deepEqual([next.count("There are eleven."), next.count("Nine plums.")], [1, 1]);
    assert.equal((await chat("Anything new?")).count(NOTICE), next.count(NOTICE));
  });

  test("a question that a crash left open is asked again", async () => {
    await ok('agent resume Counter "Count the lemons."');
    (await model.specialist()).call("ask_user", { question: "Green ones too?" });
    await host.dialog();
    await host.stop("SIGKILL");
    await host.start();
    await chat("Where is the count?");
    await (await host.dialog()).answer("Yellow only.");
    assert.match((await model.specialist()).say("Six lemons.").lastResult, /Yellow only/);
    (await model.coordinator()).say("Six.");
    await host.idle();
  });

  test("a notice that was delivered just before a crash is not delivered again", async () => {
    await ok('agent send Counter "Count the limes."');
    (await model.specialist()).say("Seven limes.");
    assert.equal((await model.coordinator()).count("Seven limes."), 1);
    await host.stop("SIGKILL");
    await host.start();
    assert.equal((await chat("And now?")).count("Seven limes."), 1);
  });

  test("with nothing live, the command line may have the workspace, and the host takes it back", async () => {
    const { sessionId } = await ok("status");
    assert.equal((await scratch.pbot("--session", sessionId, "agent", "list")).agents.length, 3);
    await ok('agent resume Counter "Count the dates."');
    (await model.specialist()).say("Two dates.");
    assert.equal((await model.coordinator()).say("Two.").count("Two dates."), 1);
    await host.idle();
  });

  test("quitting releases the specialists, and a new session has its own but shares the history", async () => {
    await ok('agent send Counter "Count the rest."');
    const request = await model.specialist();
    await host.stop("SIGTERM");
    await request.abandoned();
    await host.start();
    assert.partialDeepStrictEqual(await ok("agent status Counter"), {
      state: "stopped",
      cycle: { state: "cancelled" },
    });
    await host.newSession();
    assert.deepEqual(await ok("agent list"), { agents: [] });
    assert.equal((await ok('history search "Anything new"')).total, 1);
    assert.deepEqual(model.waiting, []);
  });

  return { model, ok };
}
