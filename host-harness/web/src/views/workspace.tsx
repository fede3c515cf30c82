// The workspace: its model, Python and history, its folders, and the tokens that it has used.

import { FolderCog } from "lucide-preact";
import { useState } from "preact/hooks";
import { number } from "../lib/format.ts";
import { unannounced, useQuery } from "../lib/query.ts";
import { write } from "../lib/transport.ts";
import type { Status, Usage } from "../lib/types.ts";
import type { View, ViewProps } from "../lib/view.ts";
import { common, words } from "../lib/words.ts";
import { Badge, Button, Card, Facts, Loaded, Notice } from "../ui/basics.tsx";
import { Body, Heading } from "../ui/layout.tsx";
import { TokenChart } from "../ui/usage.tsx";

const t = words({
  title: ["Workspace", "工作区"],
  live: ["Live specialists", "在线专家"],
  teams: ["Open teams", "开放的团队"],
  calls: ["Model calls", "模型调用"],
  use: ["Token use", "Token 用量"],
  allSessions: ["All sessions", "所有会话"],
  summaries: ["History summaries", "历史摘要"],
  session: ["Session", "会话"],
  host: ["Host", "宿主"],
  release: ["Version", "版本"],
  noModel: ["No model is configured.", "尚未配置模型。"],
  project: ["Project materials", "项目资料"],
  aboutInit: [
    "Creates AGENTS.md and any missing folders for project materials. Nothing is overwritten.",
    "创建 AGENTS.md 和缺少的项目资料文件夹，不会覆盖已有内容。",
  ],
  init: ["Set up the project", "初始化项目"],
  created: [(names: string) => `Created ${names}`, (names: string) => `已创建 ${names}`],
  complete: ["Everything was already there.", "所有内容均已存在。"],
  aboutPython: [
    "A shared environment with data and plotting libraries. Preparing it downloads them.",
    "带有数据和绘图库的共享环境。准备时会下载这些库。",
  ],
  noPython: ["This host offers no Python environment.", "此宿主不提供 Python 环境。"],
  prepare: ["Prepare Python", "准备 Python"],
  repair: ["Check and repair", "检查并修复"],
  history: ["History", "历史"],
  exchanges: ["Exchanges indexed", "已索引对话"],
  pending: ["Summaries due", "待生成摘要"],
  behind: ["Known after the next search", "下次搜索后可知"],
  summarize: ["Have the model write summaries", "让模型生成摘要"],
});

function Python({ python }: Pick<Status, "python">) {
  const label = { ready: t.repair, error: common.retry }[python?.state ?? ""] ?? t.prepare;
  return (
    <Card title="Python" aside={python && <Badge state={python.state} />}>
      <p class="muted">{python ? t.aboutPython : t.noPython}</p>
      {python?.directory && <code>{python.directory}</code>}
      {python?.error && <Notice>{python.error}</Notice>}
      {python && (
        <Button disabled={python.state === "preparing"} onClick={() => write("python", { action: "setup" })}>
          {label}
        </Button>
      )}
    </Card>
  );
}

function Materials() {
  const [created, setCreated] = useState<string[]>();
  const init = async () => setCreated((await write<{ created: string[] }>("init")).created);
  return (
    <Card title={t.project}>
      <p class="muted">{t.aboutInit}</p>
      {created && <p role="status">{created.length > 0 ? t.created(created.join(", ")) : t.complete}</p>}
      <Button onClick={init}>{t.init}</Button>
    </Card>
  );
}

function Page({ status }: ViewProps) {
  const { model, modelError, history } = status;
  const query = useQuery<{ usage: { total: Usage; byModel: Record<string, Usage> } }>(
    "status",
    { usage: true },
    unannounced,
  );
  const parts = query.data && [query.data.usage.total, history.usage].filter(({ modelCalls }) => modelCalls > 0);
  const isUnknown = parts?.length && parts.every(({ totalTokens }) => totalTokens == null);
  const stats: [string, number | undefined][] = [
    [t.live, status.agents.filter(({ state }) => state !== "stopped" && state !== "error").length],
    [t.teams, status.teams.filter(({ closed }) => !closed).length],
    [t.calls, parts?.reduce((sum, { modelCalls }) => sum + modelCalls, 0)],
    [common.tokens, isUnknown ? undefined : parts?.reduce((sum, { totalTokens }) => sum + (totalTokens ?? 0), 0)],
  ];
  return (
    <>
      <Heading title={t.title} below={status.workspaceRoot} />
      <Body>
        <dl class="stats">
          {stats.map(([label, value]) => (
            <div key={label}>
              <dt>{label}</dt>
              <dd class="figure">{number(value)}</dd>
            </div>
          ))}
        </dl>
        <Card title={t.use} aside={<span class="muted small">{t.allSessions}</span>}>
          <Loaded query={query}>
            {({ usage }) => <TokenChart rows={[...Object.entries(usage.byModel), [t.summaries, history.usage]]} />}
          </Loaded>
        </Card>
        <div class="cards">
          <Card title={common.model} aside={<Badge state={model && !modelError ? "ready" : "error"} />}>
            <Facts
              items={[
                [common.provider, model?.provider],
                [common.model, model?.model],
                [t.session, status.sessionId],
                [t.host, status.host],
                [t.release, status.release],
              ]}
            />
            {(!model || modelError) && <Notice>{modelError ?? t.noModel}</Notice>}
          </Card>
          <Card title={t.history} aside={<Badge state={history.organizing ? "busy" : "idle"} />}>
            <Facts
              items={[
                [t.exchanges, number(history.exchanges)],
                [t.pending, history.pending === null ? t.behind : number(history.pending)],
              ]}
            />
            {history.warnings.length > 0 && <Notice tone="warn">{history.warnings.join("\n")}</Notice>}
            <Button
              disabled={history.pending === 0 || history.organizing}
              onClick={() => write("history", { action: "summarize" })}
            >
              {t.summarize}
            </Button>
          </Card>
          <Python python={status.python} />
          <Materials />
        </div>
      </Body>
    </>
  );
}

export const workspace: View = { id: "workspace", icon: FolderCog, title: () => t.title, Page };
