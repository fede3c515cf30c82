// One saved workflow, and one member of the library.

import { Download, Pencil, Play, Trash2 } from "lucide-preact";
import { number } from "../../lib/format.ts";
import { unannounced, useQuery } from "../../lib/query.ts";
import { go, link } from "../../lib/route.ts";
import { download, read, write } from "../../lib/transport.ts";
import { common } from "../../lib/words.ts";
import { Avatar, Button, Card, Facts, Loaded, Time } from "../../ui/basics.tsx";
import { confirm, Field, FormDialog, openDialog, type Values } from "../../ui/dialog.tsx";
import { Body, Heading } from "../../ui/layout.tsx";
import { CHOICES, MemberEditor, NUMBERS, WorkflowEditor } from "./editors.tsx";
import { type Library, RestoreDialog } from "./transfer.tsx";
import { type Member, SESSION_MODEL, useModes, type Workflow } from "./types.ts";
import { setting, t } from "./words.ts";

interface Version {
  version: number;
  createdAt: number;
  memberSnapshots: { record: Member }[];
}

export const routeOf = ({ provider, model }: Member): string =>
  provider === SESSION_MODEL && model === SESSION_MODEL ? t.sessionModel : `${provider}/${model}`;

export const outline = ({ members, executionOrder, qualityGate }: Workflow): string =>
  [common.memberCount(members.length), executionOrder ? t.fixed : t.planned, qualityGate && t.reviewed]
    .filter(Boolean)
    .join(" · ");

function openRun({ id: workflowId, name }: Workflow): void {
  const start = async (values: Values) =>
    go("runs", (await write<{ id: string }>("workflow", { action: "run", workflowId, task: values.text("task") })).id);
  openDialog(
    <FormDialog title={t.runTitle(name)} submit={common.run} onSubmit={start}>
      <Field label={common.task} name="task" rows={5} required />
    </FormDialog>,
  );
}

function Versions({ workflowId, library }: { workflowId: string; library: Library }) {
  const query = useQuery<{ versions: Version[] }>("workflow", { action: "versions", workflowId }, unannounced);
  const row = ({ version, createdAt, memberSnapshots }: Version, index: number) => (
    <li key={version}>
      <div class="grow">
        <strong>{t.version(version)}</strong>
        <div class="muted small clip">
          <Time at={createdAt} /> · {memberSnapshots.map(({ record }) => record.name).join(", ")}
        </div>
      </div>
      {index === 0 ? (
        <span class="badge good">{t.current}</span>
      ) : (
        <Button
          onClick={() => openDialog(<RestoreDialog workflowId={workflowId} version={version} library={library} />)}
        >
          {t.restore}
        </Button>
      )}
    </li>
  );
  return (
    <Card title={t.versions}>
      <Loaded query={query}>{({ versions }) => <ul class="rows">{versions.toReversed().map(row)}</ul>}</Loaded>
    </Card>
  );
}

export function WorkflowDetail({ workflow, library }: { workflow: Workflow; library: Library }) {
  const { id: workflowId, name, qualityGate: gate } = workflow;
  const memberOf = (id?: string) => library.members.find((member) => member.id === id);
  const members = (workflow.executionOrder ?? workflow.members).flatMap((id) => memberOf(id) ?? []);
  const isDefault = useModes().data?.project.workflowId === workflowId;
  const toggleDefault = () =>
    write("workflow", {
      action: "mode",
      scope: "project",
      ...(isDefault ? { state: "inherited" } : { state: "team", workflowId }),
    });
  const remove = () => write("workflow", { action: "delete", workflowId }).then(() => go("workflows"));
  const save = async () => download(`${name}.recipe.json`, await read("workflow", { action: "export", workflowId }));
  return (
    <>
      <Heading
        title={name}
        back={link("workflows")}
        beside={isDefault && <span class="count">{t.isDefault}</span>}
        below={outline(workflow)}
      >
        <Button
          icon={Trash2}
          label={common.delete}
          onClick={() => confirm(t.deleteTitle(name), t.deleteText, common.delete, remove)}
        />
        <Button icon={Download} label={common.export} onClick={save} />
        <Button
          icon={Pencil}
          label={common.edit}
          onClick={() => openDialog(<WorkflowEditor workflow={workflow} library={library.members} />)}
        />
        <Button kind="primary" icon={Play} onClick={() => openRun(workflow)}>
          {common.run}
        </Button>
      </Heading>
      <Body>
        <Card title={common.members}>
          {workflow.collabNote && <p class="verbatim">{workflow.collabNote}</p>}
          <ul class="rows">
            {members.map((member) => (
              <li key={member.id}>
                <Avatar name={member.name} />
                <a class="grow" href={link("workflows", "members", member.id)}>
                  <strong>{member.name}</strong> <span class="muted small">· {routeOf(member)}</span>
                  <div class="muted small clamp">{member.systemPrompt}</div>
                </a>
              </li>
            ))}
          </ul>
        </Card>
        <Card title={t.settings}>
          <Facts
            items={[
              [t.steps, workflow.executionOrder ? t.fixed : t.planned],
              ...CHOICES.map(([name]): [string, string] => [setting[name], setting[workflow[name] as typeof name]]),
              ...NUMBERS.map((name): [string, string] => [
                setting[name],
                workflow[name] ? number(workflow[name] as number) : "",
              ]),
              [t.leader, memberOf(workflow.leaderAgentId)?.name],
              [t.reviewer, memberOf(gate?.reviewerAgentId)?.name],
              [t.repairer, memberOf(gate?.repairAgentId)?.name],
              [t.maxRounds, gate?.maxRounds],
              [t.criteria, gate?.criteria],
            ]}
          />
          <Button onClick={toggleDefault}>{isDefault ? t.dropDefault : t.makeDefault}</Button>
        </Card>
        <Versions workflowId={workflowId} library={library} />
      </Body>
    </>
  );
}

export function MemberDetail({ member, library }: { member: Member; library: Library }) {
  const { id: memberId, name, toolScope } = member;
  const users = library.workflows.filter(({ members }) => members.includes(memberId));
  const remove = () => write("workflow", { action: "delete-member", memberId }).then(() => go("workflows", "members"));
  return (
    <>
      <Heading title={name} back={link("workflows", "members")} below={routeOf(member)}>
        <Button
          icon={Trash2}
          label={common.delete}
          onClick={() => confirm(t.deleteTitle(name), t.deleteMemberText, common.delete, remove)}
        />
        <Button icon={Pencil} onClick={() => openDialog(<MemberEditor member={member} />)}>
          {common.edit}
        </Button>
      </Heading>
      <Body>
        <Card title={t.role}>
          <p class="verbatim">{member.systemPrompt}</p>
        </Card>
        <Card title={t.settings}>
          <Facts
            items={[
              [common.model, routeOf(member)],
              [common.runner, member.runner],
              [t.fallback, member.fallbackModel && `${member.fallbackProvider}/${member.fallbackModel}`],
              [t.maxTokens, member.maxTokens && number(member.maxTokens)],
              [t.allow, toolScope?.allow && (toolScope.allow.join(", ") || common.none)],
              [t.deny, toolScope?.deny?.join(", ")],
              [t.usedBy, users.map((workflow) => workflow.name).join(", ") || common.none],
            ]}
          />
        </Card>
      </Body>
    </>
  );
}
