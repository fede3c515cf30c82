// A decision that an agent is waiting for.

import { MessageCircleQuestion, ShieldAlert } from "lucide-preact";
import { useState } from "preact/hooks";
import { write } from "../lib/transport.ts";
import type { Approval } from "../lib/types.ts";
import { words } from "../lib/words.ts";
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
});

export function ApprovalCard({ approval }: { approval: Approval }) {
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
    {approvals.map((approval) => (
      <ApprovalCard key={approval.approvalId} approval={approval} />
    ))}
  </>
);
