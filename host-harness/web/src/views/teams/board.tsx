// A team's public messages, the answers that are on their way, and posting.

import { MessagesSquare, Reply, X } from "lucide-preact";
import { useMemo, useState } from "preact/hooks";
import { Cell, cellsBy, useCell } from "../../lib/cell.ts";
import { type Range, useLog } from "../../lib/log.ts";
import { useQuery } from "../../lib/query.ts";
import { read, write } from "../../lib/transport.ts";
import type { Status, Team } from "../../lib/types.ts";
import { common, language } from "../../lib/words.ts";
import { Speaking } from "../../ui/activity.tsx";
import { Approvals } from "../../ui/approval.tsx";
import { Button, Empty, Loaded } from "../../ui/basics.tsx";
import { Composer } from "../../ui/composer.tsx";
import { Markdown } from "../../ui/markdown.tsx";
import { Paged, type Piece } from "../../ui/records.tsx";
import { Message, Thread } from "../../ui/thread.tsx";
import { t } from "./words.ts";

interface Post extends Piece {
  seq: number;
  author: { kind: "user" | "coordinator" | "member"; name: string };
  replyTo?: number;
}

type Posts = { messages: Post[] };

const replyOf = cellsBy(() => new Cell<number | undefined>(undefined));

const authorOf = ({ author }: Post) =>
  ({ user: common.you, coordinator: common.coordinator, member: author.name })[author.kind];

function Quote({ teamId, seq }: { teamId: string; seq: number }) {
  const post = useQuery<Posts>("team", { action: "read", teamId, seq, limit: 200 }, false).data?.messages[0];
  return (
    <div class="quote grow">
      <strong class="clip">
        #{seq} {post && authorOf(post)}
      </strong>
      <span class="clip">{post?.text}</span>
    </div>
  );
}

function Posted({ post, teamId, isClosed }: { post: Post; teamId: string; isClosed: boolean }) {
  const { seq, replyTo } = post;
  const [isWhole, setWhole] = useState(false);
  const load = async (offset: number) =>
    (await read<Posts>("team", { action: "read", teamId, seq, offset })).messages[0] as Post;
  const reply = () => {
    replyOf(teamId).value = seq;
    document.querySelector<HTMLElement>(".composer textarea")?.focus();
  };
  return useMemo(
    () => (
      <Message
        author={authorOf(post)}
        meta={
          <>
            <span class="figure">#{seq}</span>
            {!isClosed && <Button kind="quiet" icon={Reply} label={t.reply(seq)} onClick={reply} />}
          </>
        }
      >
        {replyTo && <Quote teamId={teamId} seq={replyTo} />}
        {isWhole ? (
          <Paged id={`${seq}`} load={load} show={(text) => <Markdown text={text} />} />
        ) : (
          <Markdown text={post.text} />
        )}
        {!isWhole && post.nextOffset != null && <Button onClick={() => setWhole(true)}>{common.more}</Button>}
      </Message>
    ),
    [post, isWhole, isClosed, language.value],
  );
}

export function Board({ team, status }: { team: Team; status: Status }) {
  const { teamId, closed } = team;
  const load = async ({ after: afterSeq, before: beforeSeq }: Range) => ({
    items: (await read<Posts>("team", { action: "latest", teamId, afterSeq, beforeSeq, count: 30 })).messages,
  });
  const log = useLog(teamId, 1, load, (change) => change.teamId === teamId);
  const replyTo = useCell(replyOf(teamId));
  const endReply = () => {
    replyOf(teamId).value = undefined;
  };
  const active = new Set(team.unresolved.filter(({ active }) => active).map(({ agentId }) => agentId));
  const speaking = status.agents.filter(({ agentId }) => active.has(agentId));
  const replying = replyTo && (
    <div class="row">
      <Quote teamId={teamId} seq={replyTo} />
      <Button kind="quiet" icon={X} label={t.noReply} onClick={endReply} />
    </div>
  );
  return (
    <>
      <Thread label={t.messages} log={log}>
        <Loaded query={log}>
          {({ items }) =>
            items.length + speaking.length > 0 ? (
              items.map((post) => <Posted key={post.seq} post={post} teamId={teamId} isClosed={closed} />)
            ) : (
              <Empty icon={MessagesSquare} title={t.silent} text={closed ? undefined : t.howToBegin} />
            )
          }
        </Loaded>
        {speaking.map((agent) => (
          <Speaking key={agent.agentId} agent={agent} />
        ))}
        <Approvals approvals={status.approvals.filter(({ agentId }) => active.has(agentId))} />
      </Thread>
      {!closed && (
        <Composer
          draftKey={`team:${teamId}`}
          label={t.post}
          above={replying}
          onSend={(text) => write("post", { teamId, text, replyTo }).then(endReply)}
        />
      )}
    </>
  );
}
