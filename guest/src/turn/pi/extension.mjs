// Loaded into each pi that pbot runs. pi asks before every model call and tool call, and pbot answers only after it has
// stored what is about to happen. Questions travel as dialogs titled "pbot"; the line above this file declares LENT.

import { spawn } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import { VERSION } from "@earendil-works/pi-coding-agent";

const WATCHDOG = 'while read -r line; do groups=$line; done; [ -z "$groups" ] || kill -KILL $groups';

/** Without an answer pi must not go on, and it would if this threw. */
async function ask(ctx, question) {
  const answer = await ctx.ui.input("pbot", JSON.stringify(question));
  return answer === undefined ? process.exit(1) : JSON.parse(answer);
}

/** pi's commands run in process groups of their own, which would outlive a pi that is killed. */
function watchCommands() {
  let watchdog;
  let groups = [];
  const exists = (group) => {
    try {
      return process.kill(group, 0);
    } catch {
      return false;
    }
  };
  const report = () => {
    if (!watchdog) {
      watchdog = spawn("/bin/sh", ["-c", WATCHDOG], { detached: true, stdio: ["pipe", "ignore", "ignore"] });
      watchdog.on("error", console.error).stdin.on("error", console.error);
    }
    groups = groups.filter(exists);
    watchdog.stdin.write(`${groups.join(" ")}\n`);
  };
  subscribe("child_process", ({ process: child }) => {
    child.once("spawn", () => {
      if (child === watchdog) return;
      groups.push(-child.pid);
      report();
      child.once("exit", report);
    });
  });
}

export default function pbot(pi) {
  /** pbot has admitted a model call that pi has yet to make. */
  let isAdmitted = false;
  let resultsDue = 0;
  const admit = async (ctx) => {
    if (!isAdmitted) await ask(ctx, { ask: "call" });
    isAdmitted = false;
  };
  watchCommands();

  pi.on("session_start", (_event, ctx) => {
    const commands = pi.getCommands().filter(({ source }) => source === "extension");
    const greeting = {
      ask: "hello",
      version: VERSION,
      model: ctx.model && { provider: ctx.model.provider, model: ctx.model.id },
      system: ctx.getSystemPrompt(),
      tools: pi.getActiveTools(),
      commands: commands.map(({ name }) => name),
    };
    // Not awaited: pi reads no input until this handler has returned.
    ask(ctx, greeting);
  });

  pi.on("input", ({ source }) => {
    isAdmitted ||= source === "rpc";
  });
  pi.on("turn_start", (_event, ctx) => admit(ctx));
  pi.on("cache_warming_decision", () => ({ action: "stop" }));

  // After an answer, compaction is put off to the next task, so that it cannot fail work that is done.
  pi.on("session_before_compact", ({ reason, willRetry }, ctx) =>
    isAdmitted || willRetry || reason === "manual" ? admit(ctx) : { cancel: true },
  );
  pi.on("session_compact", async ({ compactionEntry: { summary, usage, firstKeptEntryId } }, ctx) => {
    const branch = ctx.sessionManager.getBranch();
    const kept = branch.slice(branch.findIndex(({ id }) => id === firstKeptEntryId));
    const answers = kept.filter(({ message }) => message?.role === "assistant" && message.stopReason !== "error");
    await ask(ctx, { ask: "compacted", summary, usage, keptAnswers: answers.length });
  });

  pi.on("tool_call", async ({ toolCallId: id, toolName: name }, ctx) => {
    if (LENT.some((tool) => tool.name === name)) return undefined;
    const { refusal } = await ask(ctx, { ask: "tool", id, name });
    return refusal ? { block: true, reason: refusal } : undefined;
  });

  pi.on("message_end", async ({ message }, ctx) => {
    if (message.role === "assistant") resultsDue = message.content.filter(({ type }) => type === "toolCall").length;
    if (message.role !== "toolResult") return undefined;
    // The host masks its keys in all that it reads, so the model gets the result as pbot got it.
    const masked = ask(ctx, { ask: "mask", texts: message.content.map(({ text }) => text ?? null) });
    if (--resultsDue === 0) {
      await ask(ctx, { ask: "step" });
      isAdmitted = true;
    }
    const { texts } = await masked;
    if (message.content.every(({ text }, at) => (text ?? null) === texts[at])) return undefined;
    const content = message.content.map((block, at) => (block.type === "text" ? { ...block, text: texts[at] } : block));
    return { message: { ...message, content } };
  });

  for (const tool of LENT) {
    pi.registerTool({
      ...tool,
      label: tool.name,
      executionMode: "sequential",
      async execute(id, _input, _signal, _onUpdate, ctx) {
        const { content, failed } = await ask(ctx, { ask: "run", id });
        if (failed) throw new Error(content[0].text);
        return { content, details: {} };
      },
    });
  }
}
