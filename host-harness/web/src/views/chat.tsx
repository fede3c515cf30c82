// The coordinator: a chat with it, which workflow takes a message, and every decision that awaits the reader.

import { MessageSquare, Square } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { ofType, unannounced, useQuery } from "../lib/query.ts";
import { link } from "../lib/route.ts";
import { write } from "../lib/transport.ts";
import { isWorking, type Specialist, type Status } from "../lib/types.ts";
import type { View } from "../lib/view.ts";
import { common, words } from "../lib/words.ts";
import { Activity, spending } from "../ui/activity.tsx";
import { Approvals } from "../ui/approval.tsx";
import { Avatar, attempt, Badge, Button, Empty, Loaded, Notice } from "../ui/basics.tsx";
import { Composer } from "../ui/composer.tsx";
import { Conversation } from "../ui/conversation.tsx";
import { Options } from "../ui/dialog.tsx";
import { Heading, Item } from "../ui/layout.tsx";
import { Thread } from "../ui/thread.tsx";
import { isActive, type RunPage } from "./runs/types.ts";
import { type Choice, type Modes, useModes, type Workflow } from "./workflows/types.ts";

const t = words({
  title: ["Chat", "对话"],
  write: ["Message the coordinator", "给协调者发消息"],
  welcome: ["What shall we work on?", "今天做点什么？"],
  about: [
    "The coordinator answers you, or hands the work to specialists and teams.",
    "协调者会直接回答你，或把工作交给专家和团队。",
  ],
  inHost: ["The coordinator is dsh's own model", "协调者就是 dsh 的主模型"],
  aboutHost: [
    "Write to it in dsh's input box. Here you choose the workflow that takes those messages, and answer specialists.",
    "请在 dsh 的输入框中给它发消息。你可以在这里选择处理消息的工作流，并答复专家。",
  ],
  noModel: [
    "No model is configured. Set one in the settings file, or start pbot web with a provider's key.",
    "尚未配置模型。请在设置文件中指定，或带上提供方的密钥启动 pbot web。",
  ],
  mode: ["Who takes your messages", "由谁处理消息"],
  team: ["Team", "团队"],
  solo: ["Solo", "单独"],
  inherited: ["Inherited", "继承"],
  workflow: ["Workflow", "工作流"],
  needsWorkflow: ["Save a workflow first", "请先保存一个工作流"],
  soloHint: ["The coordinator alone, with no workflow", "只由协调者处理，不使用工作流"],
  inheritedHint: [(name: string) => `The workspace's default: ${name}`, (name: string) => `工作区默认：${name}`],
  nextLabel: ["For the next message alone", "仅用于下一条消息"],
  next: [(name: string) => `Next: ${name}`, (name: string) => `下一条：${name}`],
  asUsual: ["as usual", "照常"],
  atWork: ["At work", "正在工作"],
});

function ModeControl() {
  const modes = useModes();
  const workflows = useQuery<{ workflows: Workflow[] }>("workflow", { action: "list" }, unannounced).data?.workflows;
  if (!modes.data || !workflows) return null;
  const { session, next, project } = modes.data;
  const choose = (scope: keyof Modes, choice: Choice) =>
    attempt(() => write("workflow", { action: "mode", scope, ...choice }));
  const named = workflows.map(({ id, name }): [string, string] => [id, name]);
  const hints = {
    team: workflows.length === 0 ? t.needsWorkflow : undefined,
    solo: t.soloHint,
    inherited: t.inheritedHint(workflows.find(({ id }) => id === project.workflowId)?.name ?? t.solo),
  };
  const once: [Choice, string][] = [
    [{ state: "inherited" }, t.asUsual],
    [{ state: "solo" }, t.solo],
    ...named.map(([workflowId, name]): [Choice, string] => [{ state: "team", workflowId }, name]),
  ];
  return (
    <>
      <fieldset class="segments" aria-label={t.mode}>
        {(["team", "solo", "inherited"] as const).map((state) => (
          <label key={state} title={hints[state]}>
            <input
              type="radio"
              name="mode"
              checked={session.state === state}
              disabled={state === "team" && workflows.length === 0}
              onClick={() =>
                choose("session", {
                  state,
                  workflowId:
                    state === "team" ? (session.workflowId ?? project.workflowId ?? workflows[0]?.id) : undefined,
                })
              }
            />
            {t[state]}
          </label>
        ))}
      </fieldset>
      {session.state === "team" && (
        <select
          aria-label={t.workflow}
          value={session.workflowId}
          onChange={(event) => choose("session", { state: "team", workflowId: event.currentTarget.value })}
        >
          <Options options={named} />
        </select>
      )}
      {workflows.length > 0 && (
        <select
          aria-label={t.nextLabel}
          value={JSON.stringify(next)}
          onChange={(event) => choose("next", JSON.parse(event.currentTarget.value))}
        >
          <Options options={once.map(([choice, name]) => [JSON.stringify(choice), t.next(name)])} />
        </select>
      )}
    </>
  );
}

const MAX_SHOWN_AT_WORK = 4;

/** What follows the last message: the work that is under way, and what it waits for. */
function UnderWay({ status, runs }: { status: Status; runs: RunPage["runs"] }) {
  const busy = status.agents.filter(isWorking);
  return (
    <>
      {runs.length + busy.length > 0 && (
        <ul class="under-way" aria-label={t.atWork}>
          {runs.map(({ id, squadName, task, status }) => (
            <Item key={id} href={link("runs", id)} title={squadName} aside={<Badge state={status} />}>
              <div class="clamp">{task}</div>
            </Item>
          ))}
          {busy.slice(0, MAX_SHOWN_AT_WORK).map((agent) => (
            <Item
              key={agent.agentId}
              href={link("specialists", agent.agentId)}
              title={agent.name}
              lead={<Avatar name={agent.name} />}
            >
              <Activity agent={agent} />
            </Item>
          ))}
          {busy.length > MAX_SHOWN_AT_WORK && (
            <Item href={link("specialists")} title={`+${busy.length - MAX_SHOWN_AT_WORK}`}>
              {t.atWork}
            </Item>
          )}
        </ul>
      )}
      <Approvals approvals={status.approvals} />
    </>
  );
}

interface ChatProps {
  status: Status;
  /** Stands in place of the usual heading, and is given the button that stops the coordinator. */
  header?(stop?: ComponentChildren): ComponentChildren;
}

export function CoordinatorChat({ status, header }: ChatProps) {
  const isOwn = status.host !== "dsh";
  const session = useQuery<{ coordinator: Specialist | null; openRequestIds: string[] }>(
    "session",
    isOwn ? { action: "status" } : undefined,
    ofType("request", "cycle", "agent"),
  );
  const page = useQuery<RunPage>("workflow", { action: "runs", limit: 5 }, ofType("run", "workflow"));
  const [warnings, setWarnings] = useState<string[]>([]);
  const runs = page.data?.runs.filter(isActive) ?? [];
  const underWay = <UnderWay status={status} runs={runs} />;
  const isQuiet = runs.length + status.approvals.length === 0;
  if (!isOwn) {
    return (
      <>
        {header?.() ?? <Heading title={t.title} />}
        <Thread label={t.title}>
          <Empty icon={MessageSquare} title={t.inHost} text={t.aboutHost} />
          {underWay}
        </Thread>
        <div class="dock">
          <div class="actions start">
            <ModeControl />
          </div>
        </div>
      </>
    );
  }
  const { coordinator, openRequestIds = [] } = session.data ?? {};
  const welcome = isQuiet && <Empty icon={MessageSquare} title={t.welcome} text={t.about} />;
  const send = async (text: string, files: File[]) => {
    setWarnings((await write<{ warnings: string[] }>("session", { action: "send", text, files })).warnings);
  };
  const model = status.model && `${status.model.provider}/${status.model.model}`;
  const stop = openRequestIds.length > 0 && (
    <Button
      icon={Square}
      onClick={() => Promise.all(openRequestIds.map((requestId) => write("session", { action: "stop", requestId })))}
    >
      {common.stop}
    </Button>
  );
  return (
    <>
      {header?.(stop) ?? (
        <Heading title={t.title} below={coordinator ? spending(coordinator) : model}>
          {stop}
        </Heading>
      )}
      {(!model || status.modelError) && <Notice tone="warn">{status.modelError ?? t.noModel}</Notice>}
      {warnings.length > 0 && <Notice tone="warn">{warnings.join("\n")}</Notice>}
      <div class="pane grow">
        <Loaded query={session}>
          {() =>
            coordinator ? (
              <Conversation agentId={coordinator.agentId} name={common.coordinator} empty={welcome}>
                {underWay}
              </Conversation>
            ) : (
              <Thread label={t.title}>
                {welcome}
                {underWay}
              </Thread>
            )
          }
        </Loaded>
      </div>
      <Composer draftKey={`session:${status.sessionId}`} label={t.write} takesFiles onSend={send}>
        <ModeControl />
      </Composer>
    </>
  );
}

export const chat: View = { id: "chat", icon: MessageSquare, title: () => t.title, Page: CoordinatorChat };
