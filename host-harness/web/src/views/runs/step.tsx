// What one step of a run did, and the rounds of its review.

import { MessageSquare } from "lucide-preact";
import { useQuery } from "../../lib/query.ts";
import { isWorking, type Specialist } from "../../lib/types.ts";
import { Speaking } from "../../ui/activity.tsx";
import { Badge, Button, Card, Notice, type Parent } from "../../ui/basics.tsx";
import { Conversation } from "../../ui/conversation.tsx";
import { Dialog, openDialog } from "../../ui/dialog.tsx";
import { Markdown } from "../../ui/markdown.tsx";
import { Fold } from "../../ui/records.tsx";
import type { Round, Step } from "./types.ts";
import { t } from "./words.ts";

function AtWork({ agentId }: { agentId: string }) {
  const agent = useQuery<Specialist>(
    "agent",
    { action: "status", agentId },
    (change) => change.agentId === agentId,
  ).data;
  return agent && isWorking(agent) ? <Speaking agent={agent} /> : null;
}

export function StepResult({ step, children }: Parent & { step: Step }) {
  const { handoff, output, attemptUsage: attempts = [] } = step;
  const workerId = step.status === "running" && attempts.at(-1)?.childId;
  const watch = (agentId: string) =>
    openDialog(
      <Dialog title={step.agentName} isWide>
        <Conversation agentId={agentId} />
      </Dialog>,
    );
  return (
    <>
      {workerId && <AtWork agentId={workerId} />}
      {step.error && <Notice>{step.error}</Notice>}
      {step.warning && <Notice tone="warn">{step.warning}</Notice>}
      {step.reusedFrom && <p class="muted">{t.reused}</p>}
      {handoff && (
        <div>
          <h4>{t.handoff}</h4>
          <Markdown text={handoff.summary} />
        </div>
      )}
      {(["deliverables", "risks", "changedFiles"] as const).map((part) =>
        handoff?.[part].length ? (
          <div key={part}>
            <h4>{t[part]}</h4>
            <ul class="points">
              {handoff[part].map((point) => (
                <li key={point}>{point}</li>
              ))}
            </ul>
          </div>
        ) : null,
      )}
      {output && (
        <Fold summary={t.output} tone="marked">
          <div class="verbatim code">{output}</div>
        </Fold>
      )}
      <div class="actions start">
        {attempts.map(({ childId }, index) => (
          <Button key={childId} icon={MessageSquare} onClick={() => watch(childId)}>
            {attempts.length > 1 ? t.attempt(index + 1) : t.conversation}
          </Button>
        ))}
        {children}
      </div>
    </>
  );
}

function verdictOf({ reviewer, approved, warning }: Round): string {
  if (reviewer.status !== "completed") return reviewer.status;
  if (warning) return "failed";
  return approved ? "approved" : "rejected";
}

export function Review({ rounds }: { rounds: Round[] }) {
  return (
    <Card title={t.review}>
      {rounds.map((round) => (
        <div class="round" key={round.round}>
          <div class="row">
            <h4 class="grow">{t.reviewBy(round.round, round.reviewer.agentName)}</h4>
            <Badge state={verdictOf(round)} />
          </div>
          {round.warning && <Notice tone="warn">{round.warning}</Notice>}
          <Markdown text={round.feedback} />
          <StepResult step={round.reviewer} />
          {round.repair && (
            <div class="round repair">
              <div class="row">
                <h4 class="grow">{t.repairBy(round.repair.agentName)}</h4>
                <Badge state={round.repair.status} />
              </div>
              <StepResult step={round.repair} />
            </div>
          )}
        </div>
      ))}
    </Card>
  );
}
