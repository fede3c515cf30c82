// The Node host in this process, with a scratch workspace and a model server.

import type { TestContext } from "node:test";
import { type Caller, chatCompletions, Engine, type Setup } from "../../../host-harness/node/lib/index.js";
import { KEY } from "./harness.ts";
import { ModelServer } from "./model.ts";
import { Scratch } from "./scratch.ts";

export const ME: Caller = { session: "main", role: "human", model: { provider: "local", model: "m" } };

export async function embed(t: TestContext, workspace?: string) {
  const scratch = new Scratch(workspace);
  const model = await ModelServer.start();
  const faults: string[] = [];
  const engines: Engine[] = [];
  for (const name of Object.keys(process.env)) if (name.startsWith("XDG_")) delete process.env[name];
  process.env.HOME = scratch.home;
  const provider = `api = "openai-chat"\nbase_url = "${model.baseUrl}"`;
  scratch.write(`${scratch.home}/.config/pbot/config.toml`, `model = "local/m"\n[providers.local]\n${provider}\n`);
  t.after(async () => {
    for (const engine of engines) engine.close();
    model.close();
    await scratch.pbot("stop");
    scratch.remove();
  });

  async function open(more: Partial<Setup> = {}) {
    const client = chatCompletions({ baseUrl: model.baseUrl, apiKey: KEY });
    const onFault = (message: string) => faults.push(message);
    const engine = await Engine.open({ root: scratch.root, model: client, secrets: [KEY], onFault, ...more });
    engines.push(engine);
    const call = async (name: string, input: object) => JSON.parse((await engine.call(ME, name, input)).json);
    const start = (name: string) => call("agent", { action: "start", name, message: `task of ${name}` });
    const settled = async (agentId: string) => {
      await call("agent", { action: "wait", agentId });
      return call("agent", { action: "read", agentId });
    };
    return { engine, call, start, settled };
  }

  return { scratch, model, faults, open };
}
