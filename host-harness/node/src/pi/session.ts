// A pi session, as a coordinator needs it.

import { homedir } from "node:os";
import { join } from "node:path";
import { type ExtensionAPI, type ExtensionContext, getAgentDir, SessionManager } from "@earendil-works/pi-coding-agent";
import { type Approval, Coordinator, type Decision, type Notices } from "../embedded/coordinator.ts";
import { Workspace } from "../embedded/workspace.ts";
import type { SharedPython } from "../python/shared.ts";
import { piModels } from "./model.ts";
import { piShell } from "./shell.ts";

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

async function ask(ctx: ExtensionContext, approval: Approval, signal: AbortSignal): Promise<Decision | undefined> {
  const title = printable(`${approval.agentName} asks: ${approval.summary}`);
  if (approval.kind === "question") {
    const answer = await ctx.ui.input(title, undefined, { signal });
    return answer?.trim() ? { action: "approve", answer } : undefined;
  }
  const choice = await ctx.ui.select(title, ["Reject", "Approve"], { signal });
  return choice ? { action: choice === "Approve" ? "approve" : "reject" } : undefined;
}

export function attach(pi: ExtensionAPI, ctx: ExtensionContext, python: SharedPython): Coordinator {
  const { cwd: root, sessionManager: log } = ctx;
  const projectSkills = ctx.isProjectTrusted() ? [join(root, ".pi/skills")] : [];
  const workspace = new Workspace({
    root,
    host: "pi",
    model: piModels(ctx),
    tools: piShell(pi, root),
    python: python.lendTo(root),
    skillFolders: [...projectSkills, join(getAgentDir(), "skills"), join(homedir(), ".agents/skills")],
    hidden: ["auth.json", "models.json"].map((name) => join(getAgentDir(), name)),
    onFault: (message) => show(ctx, message, "warning"),
  });
  // pi shows one dialog at a time.
  let dialogs: Promise<unknown> = Promise.resolve();
  return new Coordinator(workspace, {
    id: log.getSessionId(),
    unattended: !ctx.hasUI,
    model: async () => ctx.model && { provider: ctx.model.provider, model: ctx.model.id },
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
    async logs() {
      const sessions = await SessionManager.list(root, log.getSessionDir() || undefined);
      return sessions.filter(({ cwd }) => cwd === root).map(({ path }) => path);
    },
  });
}
