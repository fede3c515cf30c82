// The pi extension.

import type { ExtensionAPI, ExtensionContext, ToolCallEvent } from "@earendil-works/pi-coding-agent";
import { catalog } from "../catalog.ts";
import type { Coordinator } from "../embedded/coordinator.ts";
import { absolute, judgeWrite } from "../embedded/write-guard.ts";
import { SharedPython } from "../python/shared.ts";
import { registerCommand } from "./command.ts";
import { attach, noticeMessage, printable, SOCIAL_FLAG } from "./session.ts";
import { SHELL_FLAG } from "./shell.ts";

/** Stands where a workflow's result will be. The model reads it only if no result came. */
const AWAITED = "[pbot] A workflow has taken this message. Its result comes when the run ends.";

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
  // This pi is one of pbot's own specialists, which neither coordinate nor own the workspace.
  if (process.env.PBOT_CHILD) return;
  const python = new SharedPython();
  let current: Coordinator | undefined;
  const coordinator = (ctx: ExtensionContext) => {
    current ??= attach(pi, ctx, python);
    return current;
  };

  pi.registerFlag(SHELL_FLAG, {
    description: "Whether pbot's specialists may use the shell: ask, allow or off",
    type: "string",
    default: "ask",
  });

  pi.registerFlag(SOCIAL_FLAG, {
    description: "The Bot Social server through which pbot's bots talk with friends' bots",
    type: "string",
  });

  registerCommand(pi, coordinator);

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
    const beside = await coordinator(ctx).prompted(event.prompt);
    return beside && { message: noticeMessage(beside === "held" ? { text: AWAITED, receipts: [] } : beside) };
  });

  // The wait is here since pi has now saved and shown the person's message, and has a turn that they can abort.
  pi.on("message_end", async ({ message }, ctx) => {
    if (message.role !== "custom" || message.content !== AWAITED) return undefined;
    const notices = await coordinator(ctx).awaitWorkflow(ctx.signal);
    return notices && { message: { ...message, ...noticeMessage(notices) } };
  });

  let hasAnswered = false;
  // Entries go straight into the log, so no notice waits in a queue that an abort could keep or drop.
  pi.on("turn_end", async (event, ctx) => {
    const goesOn = event.outcome === "completed" && event.toolResults.length > 0;
    hasAnswered = event.outcome === "completed";
    const notices = goesOn ? await coordinator(ctx).notices() : undefined;
    return notices && { entries: [...event.entries, { type: "custom_message", ...noticeMessage(notices) }] };
  });

  pi.on("agent_settled", (event, ctx) => {
    if (event.aborted) coordinator(ctx).aborted();
    else if (hasAnswered) coordinator(ctx).answered();
    // Later, once pi counts as idle.
    setImmediate(() => current?.review());
  });

  pi.on("tool_call", (event, ctx) =>
    event.toolName === "write" || event.toolName === "edit" ? guardWrite(coordinator(ctx), event, ctx) : undefined,
  );

  pi.on("session_shutdown", async () => {
    const closing = current;
    current = undefined;
    python.close();
    await closing?.close();
    await closing?.workspace.close();
  });
}
