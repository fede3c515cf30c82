// A user's program, which knows pbot only as an installed package. Usage: node discuss.mjs BASE-URL
import { chatCompletions, Engine } from "pbot";

const engine = await Engine.open({ root: ".", model: chatCompletions({ baseUrl: process.argv[2] }) });
const me = { session: "main", role: "human", model: { provider: "local", model: "m" } };
const members = [
  { name: "Architect", role: "Design" },
  { name: "Skeptic", role: "Risks" },
];
const start = { action: "start", instruction: "Postgres or a broker?", members, rounds: 1 };
const { teamId } = JSON.parse((await engine.call(me, "discuss", start)).json);
const { succeeded } = await engine.call(me, "discuss", { action: "wait", teamId });
console.log((await engine.call(me, "team", { action: "read", teamId }, { wantText: true })).text);
engine.close();
process.exitCode = succeeded ? 0 : 1;
