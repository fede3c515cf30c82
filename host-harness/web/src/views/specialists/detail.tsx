// One specialist: its conversation and records, and what can be done to it.

import { MessageSquare, Pencil, Square } from "lucide-preact";
import { useState } from "preact/hooks";
import { link } from "../../lib/route.ts";
import { write } from "../../lib/transport.ts";
import { isWorking, type Specialist, type Status } from "../../lib/types.ts";
import { common } from "../../lib/words.ts";
import { spending } from "../../ui/activity.tsx";
import { Approvals } from "../../ui/approval.tsx";
import { Badge, Button, Empty, Notice, Tabs } from "../../ui/basics.tsx";
import { Composer } from "../../ui/composer.tsx";
import { Conversation } from "../../ui/conversation.tsx";
import { confirm, Field, FormDialog, Options, openDialog } from "../../ui/dialog.tsx";
import { Heading } from "../../ui/layout.tsx";
import { RecordList } from "../../ui/records.tsx";
import { t } from "./words.ts";

export function shownState(agent: Specialist, { approvals }: Status): string {
  if (approvals.some(({ agentId }) => agentId === agent.agentId)) return "waiting";
  const hasFailed = agent.state === "idle" && agent.cycle?.state === "failed";
  return hasFailed ? "error" : agent.state.replace("starting", "busy");
}

export function Detail({ agent, status, showsRecords }: { agent: Specialist; status: Status; showsRecords: boolean }) {
  const { agentId, name } = agent;
  const [delivery, setDelivery] = useState("steer");
  const isStopped = agent.state === "stopped" || agent.state === "error";
  const team = status.teams.find(
    ({ run, members }) => run?.state === "running" && members.some((member) => member.agentId === agentId),
  );
  const act = (action: string, input?: object) => write("agent", { action, agentId, ...input });
  const rename = () =>
    openDialog(
      <FormDialog
        title={t.rename}
        submit={common.save}
        onSubmit={(values) => act("rename", { name: values.text("name") })}
      >
        <Field label={common.name} name="name" value={name} required />
      </FormDialog>,
    );
  const stop = () =>
    isWorking(agent) || team ? confirm(t.stopTitle(name), t.stopText, common.stop, () => act("stop")) : act("stop");
  const send = (text: string, files: File[]) =>
    isStopped ? act("resume", { message: text }) : write("chat", { agentId, text, files, delivery });
  const [conversation, records] = [link("specialists", agentId), link("specialists", agentId, "records")];
  return (
    <>
      <Heading
        title={name}
        back={link("specialists")}
        beside={<Badge state={shownState(agent, status)} />}
        below={spending(agent)}
      >
        <Button icon={Pencil} label={t.rename} onClick={rename} />
        {!isStopped && (
          <Button icon={Square} onClick={stop}>
            {common.stop}
          </Button>
        )}
      </Heading>
      <Tabs
        label={t.sections}
        current={showsRecords ? records : conversation}
        tabs={[
          [conversation, t.conversation],
          [records, t.records],
        ]}
      />
      {agent.error && <Notice>{agent.error}</Notice>}
      {showsRecords ? (
        <RecordList agentId={agentId} />
      ) : (
        <>
          <Conversation agentId={agentId} empty={<Empty icon={MessageSquare} title={t.silent} />}>
            <Approvals approvals={status.approvals.filter((approval) => approval.agentId === agentId)} />
          </Conversation>
          <Composer
            draftKey={`agent:${agentId}`}
            label={isStopped ? t.resume(name) : t.write(name)}
            takesFiles={!isStopped}
            onSend={send}
          >
            {isWorking(agent) && (
              <select
                aria-label={t.delivery}
                value={delivery}
                onChange={(event) => setDelivery(event.currentTarget.value)}
              >
                <Options
                  options={[
                    ["steer", t.steer],
                    ["followUp", t.followUp],
                  ]}
                />
              </select>
            )}
            {team && <span class="muted small">{t.pausesTeam(team.name)}</span>}
          </Composer>
        </>
      )}
    </>
  );
}
