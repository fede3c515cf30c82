// The teams: the list, and forming one.

import { Plus, Users } from "lucide-preact";
import { useState } from "preact/hooks";
import { number } from "../../lib/format.ts";
import { ofType, useQuery } from "../../lib/query.ts";
import { go, link } from "../../lib/route.ts";
import { write } from "../../lib/transport.ts";
import type { Status, Team } from "../../lib/types.ts";
import type { View, ViewProps } from "../../lib/view.ts";
import { common } from "../../lib/words.ts";
import { Badge, Button, Empty, Notice } from "../../ui/basics.tsx";
import { Check, Field, FormDialog, openDialog, type Values } from "../../ui/dialog.tsx";
import { Heading, Item, List, Split } from "../../ui/layout.tsx";
import { Detail, teamState } from "./detail.tsx";
import { t } from "./words.ts";

function NewTeam(props: { status: Status }) {
  const status = useQuery<Status>("status", { all: true }, ofType("agent")).data ?? props.status;
  const [chosen, setChosen] = useState<string[]>([]);
  const seated = new Set(
    status.teams.flatMap(({ closed, members }) => (closed ? [] : members.map((one) => one.agentId))),
  );
  const free = status.agents.filter(({ agentId }) => !seated.has(agentId));
  const create = async (values: Values) => {
    const members = chosen.map((agentId) => ({ agentId, role: values.text(agentId) }));
    const input = { action: "create", name: values.text("name"), brief: values.text("brief"), members };
    go("teams", (await write<Team>("team", input)).teamId);
  };
  return (
    <FormDialog title={t.add} submit={common.create} isBlocked={chosen.length === 0} onSubmit={create}>
      <Field label={common.name} name="name" required />
      <Field label={t.brief} name="brief" rows={3} required />
      <fieldset>
        <legend>{t.seats}</legend>
        {free.length === 0 && <Notice tone="warn">{t.noneFree}</Notice>}
        {free.map(({ agentId, name }) => (
          <div class="seat" key={agentId}>
            <Check
              checked={chosen.includes(agentId)}
              onChange={(isIn) => setChosen(isIn ? [...chosen, agentId] : chosen.filter((id) => id !== agentId))}
            >
              <span class="clip">{name}</span>
              {chosen.includes(agentId) && <span class="count">{chosen.indexOf(agentId) + 1}</span>}
            </Check>
            {chosen.includes(agentId) && (
              <input name={agentId} aria-label={t.roleOf(name)} placeholder={t.role} required />
            )}
          </div>
        ))}
      </fieldset>
    </FormDialog>
  );
}

function Page({ status, path: [id, section] }: ViewProps) {
  const team = status.teams.find(({ teamId }) => teamId === id);
  const shown = status.teams.toReversed().sort((a, b) => Number(a.closed) - Number(b.closed));
  const add = () => openDialog(<NewTeam status={status} />);
  const list = (
    <>
      <Heading title={t.title}>
        <Button icon={Plus} label={t.add} onClick={add} />
      </Heading>
      <List label={t.title} after={shown.length === 0 && <p>{t.none}</p>}>
        {shown.map((team) => (
          <Item
            key={team.teamId}
            href={link("teams", team.teamId)}
            isCurrent={team.teamId === id}
            title={team.name}
            aside={<Badge state={teamState(team)} />}
          >
            {common.memberCount(team.members.length)} · {t.messageCount(number(team.lastSeq))}
          </Item>
        ))}
      </List>
    </>
  );
  return (
    <Split isOpen={Boolean(team)} list={list}>
      {team ? (
        <Detail key={id} team={team} status={status} showsMembers={section === "members"} />
      ) : (
        <Empty icon={Users} title={shown.length > 0 ? t.pick : t.none} text={t.about}>
          <Button kind="primary" icon={Plus} onClick={add}>
            {t.add}
          </Button>
        </Empty>
      )}
    </Split>
  );
}

export const teams: View = {
  id: "teams",
  icon: Users,
  title: () => t.title,
  count: ({ teams }) => teams.filter(({ run }) => run?.state === "running").length,
  Page,
};
