// One run: its plan, each step's result, its review and its tokens.

import { Download, RotateCw, Square, Trash2 } from "lucide-preact";
import { useState } from "preact/hooks";
import { duration } from "../../lib/format.ts";
import { useQuery } from "../../lib/query.ts";
import { go, link } from "../../lib/route.ts";
import { download, read, write } from "../../lib/transport.ts";
import type { Status, Usage } from "../../lib/types.ts";
import { common } from "../../lib/words.ts";
import { Approvals } from "../../ui/approval.tsx";
import { Badge, Button, Card, Elapsed, Loaded, Notice, Time } from "../../ui/basics.tsx";
import { confirm } from "../../ui/dialog.tsx";
import { Body, Heading } from "../../ui/layout.tsx";
import { TokenChart } from "../../ui/usage.tsx";
import { Graph, type Node } from "./graph.tsx";
import { Review, StepResult } from "./step.tsx";
import { isActive, type Run } from "./types.ts";
import { t } from "./words.ts";

function nodesOf({ plan, members }: Run): Node[] {
  return (plan?.memberOrder ?? []).flatMap((id) => {
    const step = members.find(({ agentId }) => agentId === id);
    const dependsOn = plan?.assignments.find(({ agentId }) => agentId === id)?.dependsOn ?? [];
    return step ? { id, name: step.agentName, state: step.status, dependsOn } : [];
  });
}

function usageOf({ plan, members, quality }: Run): [string, Usage | undefined][] {
  const reviews = (quality?.rounds ?? []).flatMap(({ round, reviewer, repair }): [string, Usage | undefined][] => [
    [t.reviewBy(round, reviewer.agentName), reviewer.usage],
    [t.repairBy(repair?.agentName ?? ""), repair?.usage],
  ]);
  return [
    [t.planner, plan?.usage],
    ...members.map((step): [string, Usage | undefined] => [step.agentName, step.usage]),
    ...reviews,
  ];
}

function Shown({ run, status }: { run: Run; status: Status }) {
  const { id: runId, plan, members, quality } = run;
  const [chosen, choose] = useState<string>();
  const nodes = nodesOf(run);
  const notable = nodes.find(({ state }) => ["running", "failed", "timed-out"].includes(state)) ?? nodes.at(-1);
  const step = members.find(({ agentId }) => agentId === (chosen ?? notable?.id));
  const steps = [...members, ...(quality?.rounds ?? []).flatMap(({ reviewer, repair }) => [reviewer, repair])];
  const workers = new Set(steps.flatMap((step) => step?.attemptUsage?.map(({ childId }) => childId) ?? []));
  const canRetry = !isActive(run) && plan?.decision === "run";
  const act = (action: string, input?: object) => write<Run>("workflow", { action, runId, ...input });
  const retry = async (input?: object) => go("runs", (await act("retry", input)).id);
  const save = async () => download(`run-${runId}.json`, await read("workflow", { action: "export-run", runId }));
  const clear = () => act("clear").then(() => go("runs"));
  const notes = [...run.notes, plan?.warning].filter(Boolean);
  const below = (
    <>
      <Time at={run.startedAt} /> ·{" "}
      {run.endedAt ? duration(run.endedAt - run.startedAt) : <Elapsed since={run.startedAt} />}
      {run.scripted && ` · ${common.scripted}`}
    </>
  );
  return (
    <>
      <Heading title={run.squadName} back={link("runs")} beside={<Badge state={run.status} />} below={below}>
        {!isActive(run) && (
          <Button
            icon={Trash2}
            label={common.delete}
            onClick={() => confirm(t.clearTitle, t.clearText, common.delete, clear)}
          />
        )}
        <Button icon={Download} label={common.export} onClick={save} />
        {isActive(run) && (
          <Button icon={Square} onClick={() => confirm(t.stopTitle, t.stopText, common.stop, () => act("stop"))}>
            {common.stop}
          </Button>
        )}
        {canRetry && (
          <Button icon={RotateCw} onClick={() => retry()}>
            {t.retryAll}
          </Button>
        )}
        {canRetry && run.status !== "completed" && (
          <Button kind="primary" onClick={() => retry({ failed: true })}>
            {t.retryFailed}
          </Button>
        )}
      </Heading>
      <Body>
        <div>
          <p class="verbatim task">{run.task}</p>
          {run.retryOf && <a href={link("runs", run.retryOf)}>{t.retryOf}</a>}
        </div>
        {run.error && <Notice>{run.error}</Notice>}
        {notes.length > 0 && <Notice tone="warn">{notes.join("\n")}</Notice>}
        <Approvals approvals={status.approvals.filter(({ agentId }) => workers.has(agentId))} />
        {(plan || isActive(run)) && (
          <Card title={t.plan}>
            <p class="muted">{plan ? plan.summary || plan.reason : t.planning}</p>
            {nodes.length > 0 && <Graph nodes={nodes} current={step?.agentId} onChoose={choose} />}
          </Card>
        )}
        {step && (
          <Card title={step.agentName} aside={<Badge state={step.status} />}>
            <div>
              <h4>{t.assignment}</h4>
              <p class="verbatim muted">{plan?.assignments.find(({ agentId }) => agentId === step.agentId)?.task}</p>
            </div>
            <StepResult key={step.agentId} step={step}>
              {canRetry && (
                <Button icon={RotateCw} onClick={() => retry({ memberId: step.agentId })}>
                  {t.retryStep}
                </Button>
              )}
            </StepResult>
          </Card>
        )}
        {quality && <Review rounds={quality.rounds} />}
        <Card title={common.tokens}>
          <TokenChart rows={usageOf(run)} />
        </Card>
      </Body>
    </>
  );
}

export function Detail({ runId, status }: { runId: string; status: Status }) {
  const query = useQuery<Run>(
    "workflow",
    { action: "show", runId },
    (change) => change.runId === runId || change.type === "cycle",
  );
  return <Loaded query={query}>{(run) => <Shown run={run} status={status} />}</Loaded>;
}
