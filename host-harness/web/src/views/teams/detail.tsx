// One team: running it, how far its rounds have come, and its members.

import { Archive, Pause, Play } from "lucide-preact";
import { link } from "../../lib/route.ts";
import { write } from "../../lib/transport.ts";
import type { Batch, Status, Team } from "../../lib/types.ts";
import { common } from "../../lib/words.ts";
import { Avatar, Badge, Button, Card, Tabs, toneOf } from "../../ui/basics.tsx";
import { Advanced, confirm, Field, FormDialog, openDialog, type Values } from "../../ui/dialog.tsx";
import { Body, Heading } from "../../ui/layout.tsx";
import { Markdown } from "../../ui/markdown.tsx";
import { TokenChart } from "../../ui/usage.tsx";
import { Board } from "./board.tsx";
import { t } from "./words.ts";

export const teamState = ({ closed, run }: Team): string => (closed ? "closed" : (run?.state ?? "idle"));

function openRun({ teamId, name, run }: Team): void {
  const start = (values: Values) => {
    const numbers = ["rounds", "maxConcurrent", "timeoutSeconds"].map((name) => [name, values.number(name)]);
    const [instruction, mode] = [values.text("instruction"), values.text("mode")];
    return write("team", { action: "run", teamId, instruction, mode, ...Object.fromEntries(numbers) });
  };
  const modes = (["roundRobin", "parallel"] as const).map((mode): [string, string] => [mode, t[mode]]);
  openDialog(
    <FormDialog title={t.runTitle(name)} submit={common.run} onSubmit={start}>
      <Field label={t.instruction} name="instruction" rows={4} value={run?.instruction} required />
      <div class="columns">
        <Field label={t.mode} name="mode" options={modes} value={run?.mode} />
        <Field label={t.rounds} name="rounds" range={[1, 10]} value={run?.rounds ?? 2} />
      </div>
      <Advanced>
        <Field label={t.maxConcurrent} name="maxConcurrent" range={[1, 50]} placeholder="2" />
        <Field label={t.timeoutSeconds} name="timeoutSeconds" range={[1, 86_400]} placeholder="900" />
      </Advanced>
    </FormDialog>,
  );
}

function Progress({ batch, size }: { batch: Batch; size: number }) {
  const { rounds, published, state, reason } = batch;
  const answers = t.answers(published, rounds * size);
  return (
    <div class={`batch ${toneOf(state)}`}>
      <div class="row small">
        <strong class="figure">{t.round(Math.min(rounds, Math.floor(published / size) + 1), rounds)}</strong>
        <span class="grow clip muted">{batch.instruction}</span>
        <span class="figure muted">{answers}</span>
      </div>
      <div
        class="rounds"
        role="progressbar"
        aria-label={answers}
        aria-valuenow={published}
        aria-valuemax={rounds * size}
      >
        {Array.from({ length: rounds }, (_, round) => (
          <div key={round}>
            <i style={{ width: `${100 * Math.min(1, Math.max(0, published / size - round))}%` }} />
          </div>
        ))}
      </div>
      {reason && <p class="small muted">{reason}</p>}
    </div>
  );
}

function Members({ team }: { team: Team }) {
  const ended = team.unresolved.filter(({ state }) => state !== "accepted" && state !== "queued");
  return (
    <Body>
      <Card title={t.brief}>
        <Markdown text={team.brief} />
      </Card>
      <Card title={common.members}>
        <ul class="rows">
          {team.members.map(({ agentId, name, role, state }) => (
            <li key={agentId}>
              <Avatar name={name} />
              <a class="grow" href={link("specialists", agentId)}>
                <strong>{name}</strong>
                <div class="muted verbatim">{role}</div>
              </a>
              <Badge state={state} />
            </li>
          ))}
        </ul>
      </Card>
      {ended.length > 0 && (
        <Card title={t.unresolved}>
          <ul class="rows">
            {ended.map(({ requestId, agentId, round, state }) => (
              <li key={requestId}>
                <span class="grow">{team.members.find((member) => member.agentId === agentId)?.name}</span>
                <span class="muted">{t.inRound(round)}</span>
                <Badge state={state} />
              </li>
            ))}
          </ul>
        </Card>
      )}
      {team.run && (
        <Card title={common.tokens}>
          <TokenChart rows={[[t.latestBatch, team.run.usage]]} />
        </Card>
      )}
    </Body>
  );
}

export function Detail({ team, status, showsMembers }: { team: Team; status: Status; showsMembers: boolean }) {
  const { teamId, name, run, members } = team;
  const isRunning = run?.state === "running";
  const act = (action: string) => write("team", { action, teamId });
  const [messages, roster] = [link("teams", teamId), link("teams", teamId, "members")];
  const names = members.map((member) => member.name).join(", ");
  return (
    <>
      <Heading
        title={name}
        back={link("teams")}
        beside={<Badge state={teamState(team)} />}
        below={<div class="clip">{team.scripted ? `${common.scripted} · ${names}` : names}</div>}
      >
        {isRunning && (
          <Button icon={Pause} onClick={() => act("pause")}>
            {t.pause}
          </Button>
        )}
        {!isRunning && !team.closed && (
          <>
            <Button
              icon={Archive}
              label={t.close}
              onClick={() => confirm(name, t.closeText, t.close, () => act("close"))}
            />
            <Button kind="primary" icon={Play} onClick={() => openRun(team)}>
              {common.run}
            </Button>
          </>
        )}
      </Heading>
      {run && <Progress batch={run} size={members.length} />}
      <Tabs
        label={t.sections}
        current={showsMembers ? roster : messages}
        tabs={[
          [messages, t.messages],
          [roster, common.members],
        ]}
      />
      {showsMembers ? <Members team={team} /> : <Board team={team} status={status} />}
    </>
  );
}
