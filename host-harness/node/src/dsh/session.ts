// A dsh main session, as a coordinator needs it.

import { randomUUID } from "node:crypto";
import { type Approval, type Decision, type Notices, type Session, summaryWith } from "../embedded/coordinator.ts";
import { codeOf } from "../errors.ts";
import type { Agent, Context, Header, Message } from "./api.ts";
import type { DshModels } from "./model.ts";

const NOTICE = "pbot-notice";
const PUT_OFF = ["ASK_ABORTED", "ASK_CANCELLED"];

export const isMain = (header: Header): boolean => header.origin !== "subagent" && header.cwd !== undefined;

export const isNotice = (message: Message): boolean => message.source.kind === NOTICE;

export function noticeMessage({ text, receipts }: Notices): Message {
  return { id: randomUUID(), role: "user", content: [{ type: "text", text }], source: { kind: NOTICE, receipts } };
}

/** `text` is what the person has made of a held message. */
async function ask(
  ctx: Context,
  agent: Agent,
  approval: Approval,
  signal: AbortSignal,
  text?: string,
): Promise<Decision | undefined> {
  const isQuestion = approval.kind === "question";
  const question = {
    id: approval.approvalId,
    header: approval.agentName,
    question: summaryWith(approval, text),
    ...(!isQuestion && { options: [{ label: "Reject" }, { label: "Approve" }] }),
  };
  const asked = ctx.get("userQuestions")?.ask({ questions: [question], agent, signal });
  const reply = await asked?.catch((cause) =>
    PUT_OFF.includes(codeOf(cause) ?? "") ? undefined : Promise.reject(cause),
  );
  const { selected: [choice] = [], custom } = reply?.answers[0] ?? {};
  const answer = custom?.trim() || undefined;
  if (!choice && !answer) return undefined;
  if (approval.kind === "message" && choice !== "Reject") {
    // Typed words may be a note or a new wording, so they are shown as the message, and asked about again.
    if (answer) return ask(ctx, agent, approval, signal, answer);
    if (choice === "Approve") return { action: "approve", text };
  }
  return { action: isQuestion || choice === "Approve" ? "approve" : "reject", answer };
}

export function dshSession(ctx: Context, agent: Agent, models: DshModels): Session {
  const { session } = agent;
  if (session.snapshotEvents) models.hasToolRole = true;
  return {
    id: agent.id,
    unattended: !ctx.get("webServer"),
    async model() {
      const own = agent.model?.current() ?? session.requestHeader?.()?.config;
      const chosen = own ?? ctx.get("agentDefaultModel")?.currentSelection();
      const route = chosen && { provider: chosen.provider, model: chosen.model };
      await models.survey(route);
      return { model: route, thinking: chosen?.reasoningEffort };
    },
    isIdle: () => agent.status === "idle",
    async receipts() {
      const events = session.snapshotEvents?.() ?? session.events;
      const notices = events.filter(({ type, data }) => type === "user/message" && data.source?.kind === NOTICE);
      if (notices.length > 0) await ctx.sessions.flush(session);
      return notices.flatMap(({ data }) => data.source?.receipts as string[]);
    },
    wake: (notices) => agent.followup(noticeMessage(notices)),
    ask: (approval, signal) => ask(ctx, agent, approval, signal),
    async log() {
      await ctx.sessions.flush(session);
      return ctx.get("sessionPersistence")?.locate?.(session.header)?.path;
    },
    async logs() {
      const persistence = ctx.get("sessionPersistence");
      await ctx.sessions.flush(session);
      const headers = (await persistence?.list()) ?? [];
      const ours = headers.filter((header) => isMain(header) && header.cwd === session.header.cwd);
      return ours.flatMap((header) => persistence?.locate?.(header)?.path ?? []);
    },
  };
}
