// The dsh plugin. An unhandled rejection would end dsh, so nothing that is left running here can reject.

import { catalog } from "../catalog.ts";
import type { Coordinator } from "../embedded/coordinator.ts";
import { absolute, judgeWrite } from "../embedded/write-guard.ts";
import { messageOf } from "../errors.ts";
import type { Agent, Context, Execution, Permission } from "./api.ts";
import { isMain, isNotice, noticeMessage } from "./session.ts";
import { Sessions } from "./sessions.ts";

export const name = "pbot";
export const inject = ["commands", "llm", "sessions", "systemPrompt", "tools"];

/** After dsh's own notes on its tools. */
const PROMPT_ORDER = 200;

function writtenPath({ name, arguments: input }: Execution): unknown {
  const { file_path, path, command } = (input ?? {}) as Record<string, unknown>;
  if (name === "write" || name === "edit") return file_path;
  return name === "str_replace_editor" && command !== "view" ? path : undefined;
}

function guardWrite(sessions: Sessions, execution: Execution): Permission {
  const path = writtenPath(execution);
  const cwd = execution.agent?.session.header.cwd;
  if (typeof path !== "string" || !cwd) return { kind: "allow" };
  return judgeWrite(sessions.workspace(cwd).setup, absolute(cwd, path));
}

export function apply(ctx: Context): void {
  const sessions = new Sessions(ctx);
  ctx.effect(() => () => sessions.close());

  /** For dsh's own steps, which must go on whatever befalls pbot. */
  const ifMain = async <T>(agent: Agent | undefined, work: (coordinator: Coordinator) => Promise<T>) => {
    try {
      return agent && isMain(agent.session.header) ? await work(sessions.attach(agent)) : undefined;
    } catch (cause) {
      ctx.logger.warn("pbot: %s", messageOf(cause));
      return undefined;
    }
  };

  // As a variable, since dsh would take braces in the user's own instructions for a template.
  ctx.systemPrompt.section({ name, order: PROMPT_ORDER, text: "{{pbot_role}}" });
  ctx.on("system-prompt/assemble", async (assembly, { agent }, next) => {
    assembly.variables.pbot_role = (await ifMain(agent, (coordinator) => coordinator.role())) ?? "";
    return next();
  });

  ctx.commands.register({
    name,
    description: "Manage specialists, teams and history; /pbot help lists the commands",
    input: { hint: "COMMAND, then words or one JSON object" },
    async handler({ agent, rawInput, signal }) {
      const { text, succeeded } = await sessions.attach(agent).command(rawInput, signal);
      return { kind: succeeded ? "success" : "error", text };
    },
  });

  for (const { name: command, tool } of catalog.commands) {
    if (!tool) continue;
    ctx.tools.register({
      ...tool,
      output: { schema: { type: "string" }, render: (_input, text) => [{ type: "text", text }] },
      execute: async (input, { agent, signal }) => sessions.attach(agent).tool(command, input, signal),
    });
  }

  // The message that woke a session is only a trigger. What enters the log is fetched at the last moment.
  ctx.on("agent/pre-step", async ({ agent, signal }, next) => {
    const step = await next();
    if (step.kind !== "enter") return step;
    const messages = step.messages.filter((message) => !isNotice(message));
    const prompts = messages.filter(({ source }) => source.kind === "user");
    const text = prompts.flatMap(({ content }) =>
      content.flatMap((block) => (block.type === "text" ? block.text : [])),
    );
    const notices = await ifMain(agent, (coordinator) =>
      prompts.length > 0 ? coordinator.prompted(text.join("\n\n"), signal) : coordinator.notices(),
    );
    return { ...step, messages: notices ? [...messages, noticeMessage(notices)] : messages };
  });

  ctx.on("session/event", (session, { type, data }) => {
    if (type === "turn/end" && data.reason?.kind === "aborted") sessions.get(session.id)?.aborted();
  });

  ctx.on("agent/status", ({ agent, status }) => {
    if (status === "idle") sessions.get(agent.id)?.review();
  });

  ctx.on("agent/disposed", ({ agent }) => sessions.detach(agent));

  ctx.on("tools/pre-execute", async (execution, next) => {
    const ours = guardWrite(sessions, execution);
    const theirs = ours.kind === "deny" ? ours : await next();
    return theirs.kind === "allow" ? ours : theirs;
  });
}
