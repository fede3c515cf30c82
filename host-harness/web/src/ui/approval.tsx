// A decision that an agent is waiting for, or a message of its that is held.

import { MessageCircleQuestion, Send, ShieldAlert } from "lucide-preact";
import { useState } from "preact/hooks";
import { write } from "../lib/transport.ts";
import type { Approval } from "../lib/types.ts";
import { common, words } from "../lib/words.ts";
import { Button, Elapsed } from "./basics.tsx";

const t = words({
  question: [(name: string) => `${name} has a question`, (name: string) => `${name} 有一个问题`],
  approval: [(name: string) => `${name} needs your approval`, (name: string) => `${name} 需要你的批准`],
  yourAnswer: ["Your answer", "你的回答"],
  note: ["A note for it (optional)", "附言（可选）"],
  answer: ["Answer", "回答"],
  approve: ["Approve", "批准"],
  reject: ["Reject", "拒绝"],
  decline: ["Decline", "不回答"],
  message: [(name: string) => `${name} wants to send a message`, (name: string) => `${name} 想发送一条消息`],
  wording: ["What to send", "要发送的内容"],
  always: ["Approve, and auto-send from now on", "批准，且今后自动发送"],
});

const focus = (element: HTMLElement | null) => element?.focus();

/** `onAlways` turns auto-send on. */
export function HeldCard({ approval, onAlways }: { approval: Approval; onAlways?(): unknown }) {
  const { approvalId, agentName, summary, draft = "" } = approval;
  const [edited, setEdited] = useState<string>();
  const approve = () => write("approval", { action: "approve", approvalId, text: edited });
  const isBlank = edited?.trim() === "";
  return (
    <article class="approval" aria-label={t.message(agentName)}>
      <header class="row">
        <Send />
        <strong class="grow">{t.message(agentName)}</strong>
      </header>
      <div class="small">{summary.slice(0, summary.length - draft.length)}</div>
      {edited === undefined ? (
        <div class="verbatim code">{draft}</div>
      ) : (
        <textarea
          ref={focus}
          rows={4}
          aria-label={t.wording}
          value={edited}
          onInput={(event) => setEdited(event.currentTarget.value)}
        />
      )}
      <div class="actions">
        {onAlways && (
          <Button kind="quiet" disabled={isBlank} onClick={() => approve().then(onAlways)}>
            {t.always}
          </Button>
        )}
        <Button onClick={() => setEdited(edited === undefined ? draft : undefined)}>
          {edited === undefined ? common.edit : common.cancel}
        </Button>
        <Button onClick={() => write("approval", { action: "reject", approvalId })}>{t.reject}</Button>
        <Button kind="primary" disabled={isBlank} onClick={approve}>
          {t.approve}
        </Button>
      </div>
    </article>
  );
}

function ApprovalCard({ approval }: { approval: Approval }) {
  const { approvalId, agentName, kind, summary, createdAt } = approval;
  const [answer, setAnswer] = useState("");
  const decide = (action: string) => write("approval", { action, approvalId, answer: answer.trim() || undefined });
  const isQuestion = kind === "question";
  const label = isQuestion ? t.yourAnswer : t.note;
  return (
    <article class="approval" aria-label={t[kind](agentName)}>
      <header class="row">
        {isQuestion ? <MessageCircleQuestion /> : <ShieldAlert />}
        <strong class="grow">{t[kind](agentName)}</strong>
        <span class="small">
          <Elapsed since={createdAt} />
        </span>
      </header>
      {/* Never Markdown: what is approved must be seen exactly. */}
      <div class={isQuestion ? "verbatim" : "verbatim code"}>{summary}</div>
      <div class="actions">
        <input
          class="grow"
          aria-label={label}
          placeholder={label}
          value={answer}
          onInput={(event) => setAnswer(event.currentTarget.value)}
        />
        <Button onClick={() => decide("reject")}>{isQuestion ? t.decline : t.reject}</Button>
        <Button kind="primary" disabled={isQuestion && !answer.trim()} onClick={() => decide("approve")}>
          {isQuestion ? t.answer : t.approve}
        </Button>
      </div>
    </article>
  );
}

export const Approvals = ({ approvals }: { approvals: Approval[] }) => (
  <>
    {approvals.map((approval) => {
      const Card = approval.kind === "message" ? HeldCard : ApprovalCard;
      return <Card key={approval.approvalId} approval={approval} />;
    })}
  </>
);
