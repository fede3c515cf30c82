// Runs the commands that come on standard input, one JSON line each, and answers each with its time and its result.
// Usage: node node_calls.mjs MODEL_URL SOCIAL_URL [typed]. With `typed`, only the typed exports that read are timed.
import { createInterface } from "node:readline";
import { chatCompletions, Engine, Social } from "../../../host-harness/node/lib/index.js";
import { Instance } from "../../../host-harness/node/lib/instance.js";

const [baseUrl, socialUrl, isTyped] = process.argv.slice(2);
const TYPED = {
  "agent list": ({ agent }, caller) => agent.list(caller),
  "agent status": ({ agent }, caller, { agentId }) => agent.status(caller, agentId),
  "agent read": ({ agent }, caller, { agentId }) => agent.read(caller, agentId, {}),
  "team list": ({ team }, caller) => team.list(caller),
  "team status": ({ team }, caller, { teamId }) => team.status(caller, teamId),
  "team read": ({ team }, caller, { teamId }) => team.read(caller, teamId, {}),
  "history search": ({ history }, caller, { query }) => history.search(caller, { query }),
  "history read": ({ history }, caller, { id }) => history.read(caller, id, {}),
};

// The package keeps its instance to itself.
let instance;
const { run } = Instance.prototype;
Instance.prototype.run = function (call) {
  instance = this;
  return run.call(this, call);
};

const model = chatCompletions({ baseUrl, contextWindow: 1_000_000 });
const engine = await Engine.open({ root: ".", model, http: new Social(socialUrl) });
const me = { session: "main", role: "human", model: { provider: "local", model: "m" } };
const typedMe = { ...me, role: { tag: "human" }, readOnly: false, unattended: false };

async function timed(work) {
  const start = performance.now();
  const result = await work();
  return [performance.now() - start, result];
}

for await (const line of createInterface({ input: process.stdin })) {
  const [name, input] = JSON.parse(line);
  const [milliseconds, { json }] = await timed(() => engine.call(me, name, input));
  const typed = TYPED[`${name} ${input.action}`];
  const typedTime = isTyped && typed && (await timed(() => instance.run((all) => typed(all, typedMe, input))))[0];
  console.log(`[${isTyped ? (typedTime ?? null) : milliseconds},${json}]`);
}
engine.close();
