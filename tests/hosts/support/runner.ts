// The real pi as a child of pbot.

import { dirname, join } from "node:path";
import { KEY, MODEL } from "./harness.ts";
import type { Request } from "./model.ts";
import { PI } from "./pi.ts";
import { run, type Scratch, until } from "./scratch.ts";

export const PI_TOOLS = ["bash", "edit", "read", "write"];

/** Puts pi on the PATH of `env`, with the models `m`, `m2` and `small` in its usual folder. */
export function installPi(scratch: Scratch, env: Record<string, string>, baseUrl: string): void {
  const models = [MODEL, { ...MODEL, id: "m2", reasoning: true }, { ...MODEL, id: "small", contextWindow: 20_000 }];
  const mock = { baseUrl, api: "openai-completions", apiKey: KEY, models };
  const settings = {
    defaultProvider: "mock",
    defaultModel: "m",
    retry: { baseDelayMs: 10 },
    compaction: { keepRecentTokens: 20 },
  };
  scratch.write(join(scratch.home, ".pi/agent/models.json"), { providers: { mock } });
  scratch.write(join(scratch.home, ".pi/agent/settings.json"), settings);
  Object.assign(env, { PI_OFFLINE: "1", PI_TELEMETRY: "0", PATH: `${dirname(PI)}:${env.PATH}` });
}

export const isFromPi = ({ texts }: Request): boolean => /pi documentation/i.test(texts[0] ?? "");

/** pi renames itself, so a test's processes are known by the home folder in their environment. */
async function processesOf(scratch: Scratch): Promise<{ pid: number; command: string }[]> {
  const find = `for p in $(grep -lsz "^PBOT_CHILD=1" /proc/[0-9]*/environ); do
    grep -qsz "^HOME=$0" $p && echo "$(echo $p | cut -d/ -f3) $(tr '\\0' ' ' < \${p%environ}cmdline)"; done; true`;
  const { stdout } = await run("sh", ["-c", find, scratch.home]);
  const lines = [...stdout.matchAll(/^(\d+) (.*)$/gm)];
  return lines.map(([, pid, command = ""]) => ({ pid: Number(pid), command: command.trim() }));
}

export function noProcessLeft(scratch: Scratch): Promise<boolean> {
  return until("no process of pi's is left", async () => (await processesOf(scratch)).length === 0);
}

export async function processNamed(scratch: Scratch, name: string): Promise<number> {
  const find = async () => (await processesOf(scratch)).find(({ command }) => command === name);
  return (await until(`${name} runs`, find)).pid;
}
