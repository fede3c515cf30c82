// The dsh plugin. An unhandled rejection would end dsh, so nothing that is left running here can reject.

import { catalog } from "../catalog.ts";
import type { Attachment } from "../embedded/attachments.ts";
import type { Coordinator } from "../embedded/coordinator.ts";
import { absolute, judgePatch, judgeWrite } from "../embedded/write-guard.ts";
import type { Setup } from "../engine.ts";
import { messageOf } from "../errors.ts";
import type { Agent, Block, Context, Execution, Permission } from "./api.ts";
import { PANEL_PATH } from "./panel.ts";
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
  if (cwd && execution.name === "apply_patch")
    return judgePatch(sessions.workspace(cwd).setup, cwd, execution.arguments);
  if (typeof path !== "string" || !cwd) return { kind: "allow" };
  return judgeWrite(sessions.workspace(cwd).setup, absolute(cwd, path));
}

async function readAttachment(ctx: Context, block: Block): Promise<Attachment> {
  const store = ctx.get("attachments");
  if (block.type !== "image" || !store) throw new Error("only images can be attached; name other files with --files");
  const { data, ref } = await store.readImage(block.attachment);
  return { name: ref.name ?? "image", data };
}

/** `config` is that of the plugin's row in the user's patch. */
export function apply(ctx: Context, config?: Record<string, unknown> | null): void {
  const { python = true, runners, socialServer, ...unknown } = config ?? {};
  const isValid = typeof python === "boolean" && Object.keys(unknown).length === 0;
  if (!isValid)
    ctx.logger.warn(
      "pbot: its config takes only runners, socialServer, and python as true or false; got %s",
      JSON.stringify(config),
    );
  const sessions = new Sessions(ctx, runners as Setup["runners"], socialServer);
  ctx.effect(() => () => sessions.close());
  if (isValid && python) sessions.python.prepareIfAbsent(process.cwd());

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
    description: "Open the panel for specialists, teams and history; /pbot help lists the commands",
    input: { hint: "Enter for the panel, or COMMAND, then words or one JSON object", images: true },
    async handler({ agent, rawInput, attachments = [], signal }) {
      const files = await Promise.all(attachments.map((block) => readAttachment(ctx, block)));
      const coordinator = sessions.attach(agent);
      const { text, succeeded } = await coordinator.command(rawInput, signal, files);
      // The browser half looks for this line.
      const panel = !rawInput.trim() && ctx.get("webServer") ? `\n\nPanel: ${sessions.panel.address(coordinator)}` : "";
      return { kind: succeeded ? "success" : "error", text: text + panel };
    },
  });

  ctx.inject(["webServer", "connection"], (web) => {
    web.effect(() =>
      web.webServer.register({
        kind: "prefix",
        path: PANEL_PATH,
        handler: (request, response) => sessions.panel.handle(request, response, web.connection.trustedHosts ?? []),
      }),
    );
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
  ctx.on("agent/pre-step", async ({ agent, step: number, signal }, next) => {
    const step = await next();
    if (step.kind !== "enter") return step;
    const messages = step.messages.filter((message) => !isNotice(message));
    const prompts = messages.filter(({ source }) => source.kind === "user");
    const text = prompts.flatMap(({ content }) =>
      content.flatMap((block) => (block.type === "text" ? block.text : [])),
    );
    const notices = await ifMain(agent, async (coordinator) => {
      if (prompts.length === 0) return coordinator.notices();
      const beside = await coordinator.prompted(number === 1 ? text.join("\n\n") : undefined);
      return beside === "held" ? coordinator.awaitWorkflow(signal) : beside;
    });
    return { ...step, messages: notices ? [...messages, noticeMessage(notices)] : messages };
  });

  ctx.on("session/event", (session, { type, data }) => {
    if (type === "turn/end" && data.reason?.kind === "aborted") sessions.get(session.id)?.aborted();
    if (type === "turn/end" && data.reason?.kind === "completed") sessions.get(session.id)?.answered();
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
