// A dsh plugin that runs a discussion, prints the CPU time that it took, and ends dsh.
// DISCUSSION is the input of `discuss`. AGENTS says who takes part: "pbot" for specialists, or "dsh" for dsh's own.
import assert from "node:assert";
import { randomUUID } from "node:crypto";

const discussion = JSON.parse(process.env.DISCUSSION);

async function createAgent(ctx) {
  const agentOptions = ctx.get("agentDefaultModel").currentSelection();
  return (await ctx.get("agents").create({ sessionId: randomUUID(), meta: { cwd: process.cwd() }, agentOptions }))
    .agent;
}

async function withSpecialists(ctx) {
  const agent = await createAgent(ctx);
  const pbot = async (name, input) => {
    const line = `/pbot ${name} ${JSON.stringify(input)}`;
    const { result } = await ctx.get("commands").execute(agent, line, [], new AbortController().signal);
    assert.equal(result.kind, "success", result.text);
    return JSON.parse(result.text);
  };
  await pbot("team", { action: "wait", teamId: (await pbot("discuss", discussion)).teamId });
}

async function withOwnAgents(ctx) {
  const agents = await Promise.all(discussion.members.map(() => createAgent(ctx)));
  let answers = [];
  const turn = async (agent, index) => {
    const text = [...answers.filter((_, author) => author !== index), discussion.instruction].join("\n\n");
    agent.followup({ id: randomUUID(), role: "user", content: [{ type: "text", text }], source: { kind: "user" } });
    await agent.whenIdle();
    await ctx.get("sessions").flush(agent.session);
    const answer = agent.session.events.findLast(({ type }) => type === "assistant/message");
    return `member${index}: ${answer.data.message.content[0].text}`;
  };
  for (let round = 0; round < discussion.rounds; round++) answers = await Promise.all(agents.map(turn));
}

export function apply(ctx) {
  const run = async () => {
    await ctx.get("loader").await();
    const before = process.cpuUsage();
    await (process.env.AGENTS === "pbot" ? withSpecialists(ctx) : withOwnAgents(ctx));
    const { user, system } = process.cpuUsage(before);
    console.log((user + system) / 1000);
    ctx.get("appExit")(0);
  };
  // Not awaited, since the loader waits for this function. A rejection ends dsh with an error.
  run();
}
