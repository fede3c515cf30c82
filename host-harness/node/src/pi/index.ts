// The pi extension.

import type { ExtensionAPI, ExtensionContext, ToolCallEvent } from "@earendil-works/pi-coding-agent";
import { catalog } from "../catalog.ts";
import type { Coordinator } from "../embedded/coordinator.ts";
import { commands } from "../embedded/words.ts";
import { absolute, judgeWrite } from "../embedded/write-guard.ts";
import { attach, noticeMessage, printable, show } from "./session.ts";
import { SHELL_FLAG } from "./shell.ts";

async function guardWrite({ workspace }: Coordinator, event: ToolCallEvent, ctx: ExtensionContext) {
  const input = event.input as { path: string };
  // pi is given the very path that was judged.
  input.path = absolute(ctx.cwd, input.path.replace(/^@/, ""));
  const verdict = judgeWrite(workspace.setup, input.path);
  if (verdict.kind === "allow") return undefined;
  const mayAsk = verdict.kind === "ask" && ctx.hasUI;
  if (mayAsk && (await ctx.ui.confirm(`Allow this ${event.toolName}?`, printable(verdict.reason)))) return undefined;
  return { block: true, reason: verdict.reason };
}

export default function pbot(pi: ExtensionAPI): void {
  let current: Coordinator | undefined;
  const coordinator = (ctx: ExtensionContext) => {
    current ??= attach(pi, ctx);
    return current;
  };

  pi.registerFlag(SHELL_FLAG, {
    description: "Whether pbot's specialists may use the shell: ask, allow or off",
    type: "string",
    default: "ask",
  });

  pi.registerCommand("pbot", {
    description: "Manage specialists, teams and history; /pbot help lists the commands",
    getArgumentCompletions: (typed) =>
      commands
        .flatMap(({ name, actions }) => actions.map((action) => `${name} ${action.name}`.trim()))
        .filter((line) => line.startsWith(typed))
        .map((line) => ({ value: line, label: line })),
    async handler(line, ctx) {
      const { text, succeeded } = await coordinator(ctx).command(line);
      show(ctx, text, succeeded ? "info" : "error");
    },
  });

  for (const { name, tool } of catalog.commands) {
    if (!tool) continue;
    pi.registerTool({
      ...tool,
      label: `pbot ${name}`,
      async execute(_id, input, signal, _onUpdate, ctx) {
        const text = await coordinator(ctx).tool(name, input, signal);
        return { content: [{ type: "text", text }], details: undefined };
      },
    });
  }

  pi.on("session_start", (_event, ctx) => {
    coordinator(ctx);
  });

  pi.on("before_agent_start", async (event, ctx) => {
    event.systemPromptOptions.sections.pbot = await coordinator(ctx).role();
    if (event.messageType !== "user") return undefined;
    const notices = await coordinator(ctx).prompted(event.prompt);
    return notices && { message: noticeMessage(notices) };
  });

  // Entries go straight into the log, so no notice waits in a queue that an abort could keep or drop.
  pi.on("turn_end", async (event, ctx) => {
    const goesOn = event.outcome === "completed" && event.toolResults.length > 0;
    const notices = goesOn ? await coordinator(ctx).notices() : undefined;
    return notices && { entries: [...event.entries, { type: "custom_message", ...noticeMessage(notices) }] };
  });

  pi.on("agent_settled", (event, ctx) => {
    if (event.aborted) coordinator(ctx).aborted();
    // Later, once pi counts as idle.
    setImmediate(() => current?.review());
  });

  pi.on("tool_call", (event, ctx) =>
    event.toolName === "write" || event.toolName === "edit" ? guardWrite(coordinator(ctx), event, ctx) : undefined,
  );

  pi.on("session_shutdown", async () => {
    const closing = current;
    current = undefined;
    await closing?.close();
    await closing?.workspace.close();
  });
}
