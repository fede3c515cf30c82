// The specialists: the list, and starting one.

import { Bot, Plus } from "lucide-preact";
import { useState } from "preact/hooks";
import { go, link } from "../../lib/route.ts";
import { write } from "../../lib/transport.ts";
import { isWorking, type Specialist, type Status } from "../../lib/types.ts";
import type { View, ViewProps } from "../../lib/view.ts";
import { common } from "../../lib/words.ts";
import { Activity } from "../../ui/activity.tsx";
import { Avatar, Badge, Button, Empty, stateName } from "../../ui/basics.tsx";
import { Advanced, Field, FormDialog, Options, openDialog, RunnerField, type Values } from "../../ui/dialog.tsx";
import { Heading, Item, List, Split } from "../../ui/layout.tsx";
import { Detail, shownState } from "./detail.tsx";
import { t } from "./words.ts";

const STATES = ["busy", "waiting", "idle", "stopped", "error"];

function add(): void {
  const start = async (values: Values) => {
    const fields = values.texts("name", "message", "provider", "model", "thinking", "cwd", "runner");
    const input = { action: "start", ...fields, tools: values.names("tools") };
    go("specialists", (await write<Specialist>("agent", input)).agentId);
  };
  openDialog(
    <FormDialog title={t.add} submit={common.create} onSubmit={start}>
      <Field label={common.name} name="name" required />
      <Field label={t.firstTask} name="message" rows={4} hint={t.idleHint} />
      <Advanced>
        <Field label={common.provider} name="provider" placeholder={t.sessions} />
        <Field label={common.model} name="model" placeholder={t.sessions} />
        <Field label={t.thinking} name="thinking" placeholder="none, low, high" />
        <Field label={t.cwd} name="cwd" placeholder="." />
        <Field label={t.tools} name="tools" placeholder="read, find, grep" />
        <RunnerField />
      </Advanced>
    </FormDialog>,
  );
}

function Roster({ status, current }: { status: Status; current?: string }) {
  const [[name, state], setFilter] = useState(["", ""]);
  const shown = status.agents.filter(
    (agent) =>
      agent.name.toLowerCase().includes(name.trim().toLowerCase()) &&
      (!state || state === shownState(agent, status) || (state === "busy" && isWorking(agent))),
  );
  shown.sort((a, b) => Number(a.state === "stopped") - Number(b.state === "stopped"));
  return (
    <>
      <Heading title={t.title}>
        <Button icon={Plus} label={t.add} onClick={add} />
      </Heading>
      <div class="filters">
        <input
          type="search"
          class="grow"
          aria-label={t.filter}
          placeholder={t.filter}
          value={name}
          onInput={(event) => setFilter([event.currentTarget.value, state])}
        />
        <select aria-label={t.state} value={state} onChange={(event) => setFilter([name, event.currentTarget.value])}>
          <Options options={[["", t.all], ...STATES.map((state): [string, string] => [state, stateName(state)])]} />
        </select>
      </div>
      <List label={t.title} after={shown.length === 0 && <p>{status.agents.length > 0 ? common.noMatch : t.none}</p>}>
        {shown.map((agent) => (
          <Item
            key={agent.agentId}
            href={link("specialists", agent.agentId)}
            isCurrent={agent.agentId === current}
            title={agent.name}
            lead={<Avatar name={agent.name} />}
            aside={<Badge state={shownState(agent, status)} />}
          >
            <Activity agent={agent} />
          </Item>
        ))}
      </List>
    </>
  );
}

function Page({ status, path: [id, section] }: ViewProps) {
  const agent = status.agents.find(({ agentId }) => agentId === id);
  return (
    <Split isOpen={Boolean(agent)} list={<Roster status={status} current={id} />}>
      {agent ? (
        <Detail key={id} agent={agent} status={status} showsRecords={section === "records"} />
      ) : (
        <Empty icon={Bot} title={status.agents.length > 0 ? t.pick : t.none} text={t.about}>
          <Button kind="primary" icon={Plus} onClick={add}>
            {t.add}
          </Button>
        </Empty>
      )}
    </Split>
  );
}

export const specialists: View = {
  id: "specialists",
  icon: Bot,
  title: () => t.title,
  count: ({ agents }) => agents.filter(isWorking).length,
  Page,
};
