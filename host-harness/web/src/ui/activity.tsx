// What an agent is doing or waiting for, and since when.

import { useCell } from "../lib/cell.ts";
import { speechOf } from "../lib/feed.ts";
import { number } from "../lib/format.ts";
import type { Specialist } from "../lib/types.ts";
import { common, language } from "../lib/words.ts";
import { Elapsed, stateName } from "./basics.tsx";
import { Message } from "./thread.tsx";

const TAIL_LENGTH = 160;

/** The engine speaks English. A phrase that is not here is shown as it came. */
const CHINESE: [RegExp, string][] = [
  [/^calling the model \(step (\d+)\)/, "正在调用模型（第 $1 步）"],
  [/^retrying the model call \(step (\d+), attempt (\d+)\)/, "正在重试模型调用（第 $1 步，第 $2 次）"],
  [/^retrying after: /, "即将重试："],
  [/^waiting for its turn to call the model/, "正在排队调用模型"],
  [/^compacting its conversation/, "正在压缩对话"],
  [/^running tools in pi/, "正在 pi 中运行工具"],
  [/^running tools/, "正在运行工具"],
  [/^running /, "正在运行 "],
  [/^waiting for you/, "等你处理"],
  [/^waiting in /, "正在等待 "],
];

function phrase(whole: string): string {
  // The page shows the approval itself, so its id is of no use.
  const activity = whole.replace(/^(waiting for you) to decide.*/, "$1");
  const [pattern, chinese = ""] = (language.value === "zh" && CHINESE.find(([form]) => form.test(activity))) || [];
  return pattern
    ? activity.replace(pattern, chinese)
    : stateName(activity).replace(/^./, (first) => first.toUpperCase());
}

export function Activity({ agent }: { agent: Specialist }) {
  return (
    <span class="activity">
      <span class="clip">{phrase(agent.activity)}</span>
      <Elapsed since={agent.since} />
    </span>
  );
}

export function spending({ provider, model, scripted, usage, runner }: Specialist): string {
  const tokens = usage.modelCalls > 0 && `${number(usage.totalTokens)} ${common.tokens.toLowerCase()}`;
  return [`${provider}/${model}`, runner === "pi" && runner, tokens, scripted && common.scripted]
    .filter(Boolean)
    .join(" · ");
}

/** An agent at work, with only the end of its answer, as plain text, since fifty may be streaming. */
export function Speaking({ agent }: { agent: Specialist }) {
  const { text = "", isSaid } = useCell(speechOf(agent.agentId)) ?? {};
  const tail = text.length > TAIL_LENGTH ? `…${text.slice(-TAIL_LENGTH)}` : text;
  return (
    <Message author={agent.name} meta={<Activity agent={agent} />}>
      {!isSaid && <div class="muted">{tail.toWellFormed()}</div>}
    </Message>
  );
}
