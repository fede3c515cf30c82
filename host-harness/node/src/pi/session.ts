// A pi session, as a coordinator needs it.

import { join } from "node:path";
import { type ExtensionAPI, type ExtensionContext, getAgentDir, SessionManager } from "@earendil-works/pi-coding-agent";
import { type Approval, Coordinator, type Decision, type Notices, summaryWith } from "../embedded/coordinator.ts";
import { Workspace } from "../embedded/workspace.ts";
import { userSkillsFolder } from "../folders.ts";
import type { SharedPython } from "../python/shared.ts";
import { socialOrWarn } from "../social.ts";
import { piModels } from "./model.ts";
import { piShell } from "./shell.ts";

export const SOCIAL_FLAG = "pbot-social";

const NOTICE = "pbot-notice";

export function noticeMessage({ text, receipts }: Notices) {
  return { customType: NOTICE, content: text, display: true, details: { receipts } };
}

/** A model's words must not steer the terminal, or hide a part of what a person approves. */
export function printable(text: string): string {
  const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/[^\P{Cc}\n\t]|\p{Bidi_Control}/gu, escaped);
}

export function show(ctx: ExtensionContext, text: string, level: "info" | "warning" | "error"): void {
  if (ctx.hasUI) ctx.ui.notify(printable(text), level);
  else console.error(printable(text));
}

/** `text` is what the person has made of a held message. */
async function ask(
  ctx: ExtensionContext,
  approval: Approval,
  signal: AbortSignal,
  text?: string,
): Promise<Decision | undefined> {
  const title = printable(`${approval.agentName} asks: ${summaryWith(approval, text)}`);
  if (approval.kind === "question") {
    const answer = await ctx.ui.input(title, undefined, { signal });
    return answer?.trim() ? { action: "approve", answer } : undefined;
  }
  const choices = approval.kind === "message" ? ["Reject", "Approve", "Edit"] : ["Reject", "Approve"];
  const choice = await ctx.ui.select(title, choices, { signal });
  if (choice === "Edit") {
    const edited = await ctx.ui.editor("Edit the message", text ?? printable(approval.draft ?? ""));
    return signal.aborted ? undefined : ask(ctx, approval, signal, edited?.trim() ? edited : text);
  }
  if (choice === "Approve") return { action: "approve", text };
  return choice ? { action: "reject" } : undefined;
}

export function attach(pi: ExtensionAPI, ctx: ExtensionContext, python: SharedPython): Coordinator {
  const { cwd: root, sessionManager: log } = ctx;
  const projectSkills = ctx.isProjectTrusted() ? [join(root, ".pi/skills")] : [];
  const onFault = (message: string) => show(ctx, message, "warning");
  const workspace = new Workspace({
    root,
    host: "pi",
    model: piModels(ctx),
    tools: piShell(pi, root),
    python: python.lendTo(root),
    skillFolders: [...projectSkills, join(getAgentDir(), "skills"), userSkillsFolder()],
    hidden: ["auth.json", "models.json"].map((name) => join(getAgentDir(), name)),
    http: socialOrWarn(pi.getFlag(SOCIAL_FLAG) ?? process.env.PBOT_SOCIAL_SERVER, onFault),
    onFault,
  });
  // pi shows one dialog at a time.
  let dialogs: Promise<unknown> = Promise.resolve();
  return new Coordinator(workspace, {
    id: log.getSessionId(),
    unattended: !ctx.hasUI,
    model: async () => ({
      model: ctx.model && { provider: ctx.model.provider, model: ctx.model.id },
      thinking: ctx.model?.reasoning ? pi.getThinkingLevel() : undefined,
    }),
    isIdle: () => ctx.isIdle(),
    receipts: async () =>
      log.getEntries().flatMap((entry) => {
        const isNotice = entry.type === "custom_message" && entry.customType === NOTICE;
        return isNotice ? (entry.details as Notices).receipts : [];
      }),
    wake: (notices) => pi.sendMessage(noticeMessage(notices), { triggerTurn: true }),
    ask(approval, signal) {
      const decided = dialogs.then(() => (signal.aborted ? undefined : ask(ctx, approval, signal)));
      dialogs = Promise.allSettled([decided]);
      return decided;
    },
    log: async () => log.getSessionFile(),
    async logs() {
      const sessions = await SessionManager.list(root, log.getSessionDir() || undefined);
      return sessions.filter(({ cwd }) => cwd === root).map(({ path }) => path);
    },
  });
}
