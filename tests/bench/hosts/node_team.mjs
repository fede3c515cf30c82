// A discussion on the Node host. Usage: node node_team.mjs BASE_URL MODEL DISCUSS_JSON
import { chatCompletions, Engine } from "../../../host-harness/node/lib/index.js";

const [baseUrl, model, discussion] = process.argv.slice(2);
const engine = await Engine.open({ root: ".", model: chatCompletions({ baseUrl, contextWindow: 1_000_000 }) });
const me = { session: "main", role: "human", model: { provider: "local", model } };
const { teamId } = JSON.parse((await engine.call(me, "discuss", discussion)).json);
console.log((await engine.call(me, "team", { action: "wait", teamId })).json);
engine.close();
