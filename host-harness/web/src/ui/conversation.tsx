// Any agent's conversation, live.

import { Bell, Brain, CornerDownRight, Layers, Paperclip, RotateCw, Users, Wrench } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { useCell } from "../lib/cell.ts";
import { speechOf } from "../lib/feed.ts";
import { fileName } from "../lib/format.ts";
import { isWorking, type Specialist } from "../lib/types.ts";
import { common, language, words } from "../lib/words.ts";
import { Activity } from "./activity.tsx";
import { Badge, Button, Loaded, Notice, type Parent, stateName, Time } from "./basics.tsx";
import { Markdown } from "./markdown.tsx";
import { type Entry, Fold, type Said, useRecords, WholeRecord } from "./records.tsx";
import { Message, Thread } from "./thread.tsx";

const t = words({
  conversation: ["Conversation", "对话"],
  "pbot-notice": ["Notice", "通知"],
  "pbot-team-context": ["Team context", "团队上下文"],
  "model/retry": ["Retried", "已重试"],
  compaction: ["Conversation compacted", "对话已压缩"],
  reasoning: ["Reasoning", "思考过程"],
  result: ["Result", "结果"],
  failed: ["Failed", "失败"],
});

interface Place {
  agentId: string;
  name: string;
}

function Words({ said, agentId, seq }: { said: Said; agentId: string; seq?: number }) {
  const [isWhole, setWhole] = useState(false);
  if (isWhole && seq !== undefined) return <WholeRecord agentId={agentId} seq={seq} format="text" />;
  return (
    <>
      {said.source === "user" ? <div class="verbatim">{said.text}</div> : <Markdown text={said.text} />}
      {said.truncated && seq !== undefined && <Button onClick={() => setWhole(true)}>{common.more}</Button>}
      {said.files?.map((path) => (
        <span class="chip" key={path}>
          <Paperclip />
          <span class="clip">{fileName(path)}</span>
        </span>
      ))}
    </>
  );
}

/** The start of a JSON object, which may be cut short, with less punctuation. Other text is left alone. */
function gist(text: string): string {
  if (!text.startsWith('{"')) return text;
  const fields = text.matchAll(/"(\w+)":\s*(?:"((?:[^"\\]|\\.)*)|([\w.-]+))/g);
  const shown = [...fields].filter(([, name]) => !name?.endsWith("Id"));
  return (
    shown.map(([, name, words, value]) => `${name}: ${words?.replaceAll("\\n", " ") ?? value}`).join(" · ") || text
  );
}

/** A task's author, and the task without the line that names a bot as its author. */
function signed(said: Said): [author: string, said: Said] {
  const [line = "", name] = /^\[From the bot "([^"\\]+)"[^\]\n]*\]\n/.exec(said.text) ?? [];
  return [name ?? common.task, { ...said, text: said.text.slice(line.length) }];
}

function Row({ entry, agentId, name }: Place & { entry: Entry }) {
  const { seq, type, source, text, time, data } = entry;
  const aside = (Icon: typeof Bell, label: string, detail: string, format: "json" | "text" = "text") => (
    <Fold
      tone={data.failed ? "aside bad" : "aside"}
      summary={
        <>
          <Icon />
          <strong>{label}</strong>
          <span class="clip">{detail.slice(0, 200)}</span>
        </>
      }
    >
      <WholeRecord agentId={agentId} seq={seq} format={format} />
    </Fold>
  );
  const message = (author: string, said: Said = entry) => (
    <Message author={author} isOwn={source === "user"} meta={<Time at={time} />}>
      <Words said={said} agentId={agentId} seq={seq} />
    </Message>
  );
  switch (type) {
    case "user/message":
      if (source === "pbot-notice") return text ? aside(Bell, t[source], text) : null;
      if (source === "pbot-team-context") return aside(Users, t[source], text);
      return source === "user" ? message(common.you) : message(...signed(entry));
    case "assistant/message":
      return (
        <>
          {data.reasoning && aside(Brain, t.reasoning, data.reasoning, "json")}
          {text.trim() && message(name)}
        </>
      );
    case "tool/call":
      return aside(Wrench, data.name ?? "", gist(data.arguments ?? ""));
    case "tool/result":
      return aside(CornerDownRight, data.failed ? t.failed : t.result, gist(text));
    case "model/retry":
      return aside(RotateCw, t[type], text);
    case "compaction":
      return aside(Layers, t[type], "");
    case "turn/end":
      if (data.state === "completed") return null;
      return <Notice tone="warn">{[stateName(data.state ?? ""), data.error].filter(Boolean).join(": ")}</Notice>;
    default:
      return null;
  }
}

/** A record never changes, so it is drawn once. */
function FixedRow(props: Place & { entry: Entry }) {
  return useMemo(() => <Row {...props} />, [props.entry, props.name, language.value]);
}

/** What an agent is saying now, unless `entries` already hold it. */
function Live({ agent, name, entries }: { agent: Specialist; name: string; entries: Entry[] }) {
  const { text = "", isSaid, isTail } = useCell(speechOf(agent.agentId)) ?? {};
  const last = isSaid ? entries.findLast(({ type }) => type === "assistant/message") : entries.at(-1);
  const isRecorded = last?.type === "assistant/message" && (last.truncated || last.text.includes(text));
  return (
    <>
      {text.trim() && !isRecorded && (
        <Message author={name}>
          <Markdown text={isTail ? `…${text}` : text} />
        </Message>
      )}
      <div class="working">
        <Activity agent={agent} />
      </div>
    </>
  );
}

interface ConversationProps extends Parent {
  agentId: string;
  /** By default the agent's own. */
  name?: string;
  /** Shown while nothing has been said. Children are shown after the last message. */
  empty?: ComponentChildren;
}

export function Conversation({ agentId, name, empty, children }: ConversationProps) {
  const log = useRecords(agentId);
  return (
    <Thread label={t.conversation} log={log}>
      <Loaded query={log}>
        {({ agent, items, queued }) => (
          <>
            {items.length + queued.length === 0 && empty}
            {items.map((entry) => (
              <FixedRow key={entry.seq} entry={entry} agentId={agentId} name={name ?? agent.name} />
            ))}
            {isWorking(agent) && <Live agent={agent} name={name ?? agent.name} entries={items} />}
            {queued.map((said) => (
              <Message
                key={said.requestId}
                author={said.source === "user" ? common.you : common.task}
                isOwn={said.source === "user"}
                meta={<Badge state="queued" />}
              >
                <Words said={said} agentId={agentId} />
              </Message>
            ))}
          </>
        )}
      </Loaded>
      {children}
    </Thread>
  );
}
