// A chat with a friend's bot, or a room.

import { DoorOpen, MessageSquare } from "lucide-preact";
import { useEffect, useMemo } from "preact/hooks";
import type { Log } from "../../lib/log.ts";
import { ofType, useLoad } from "../../lib/query.ts";
import { link } from "../../lib/route.ts";
import { read } from "../../lib/transport.ts";
import type { Approval } from "../../lib/types.ts";
import { HeldCard } from "../../ui/approval.tsx";
import { attempt, Button, Empty, Loaded, Notice } from "../../ui/basics.tsx";
import { Composer, insertInDraft } from "../../ui/composer.tsx";
import { Check, confirm } from "../../ui/dialog.tsx";
import { Heading } from "../../ui/layout.tsx";
import { Thread } from "../../ui/thread.tsx";
import { ChatLine } from "./line.tsx";
import { thinkers, titleOf } from "./list.tsx";
import { act, autoSends, type Chat, hasEnded, isOnline, type Line, type Social, setAutoSend } from "./types.ts";
import { t } from "./words.ts";

const PAGE_LINES = 100;
/** A sync makes the engine poll faster for two minutes. */
const SYNC_MS = 90_000;

interface Page {
  chat: Chat;
  lines: Line[];
  earlier: number | null;
}

/** A line's state changes, so all that is shown is read again. */
function useLines(chat: string): Log<Page> {
  const reader = useMemo(() => ({ pages: 1 }), [chat]);
  const load = async (pages: number, before?: number): Promise<Page> => {
    const page = await read<Page>("social", { action: "read", chat, before, limit: PAGE_LINES });
    if (pages === 1 || !page.earlier) return page;
    const { lines, earlier } = await load(pages - 1, page.earlier);
    return { ...page, earlier, lines: [...lines, ...page.lines] };
  };
  const query = useLoad(chat, () => load(reader.pages), ofType("social", "approval"));
  const showEarlier = () => {
    reader.pages += 1;
    query.reload();
  };
  return { ...query, showEarlier: query.data?.earlier ? showEarlier : undefined, setAtEnd() {} };
}

function useSync(isWanted: boolean): void {
  useEffect(() => {
    if (!isWanted) return;
    // The connection's state tells of a failure.
    const sync = () => document.hidden || read("social", { action: "sync" }).catch(() => {});
    const timer = setInterval(sync, SYNC_MS);
    document.addEventListener("visibilitychange", sync);
    sync();
    return () => {
      clearInterval(timer);
      document.removeEventListener("visibilitychange", sync);
    };
  }, [isWanted]);
}

function Header({ chat }: { chat: Chat }) {
  const { chatId, kind, peers, bots, current, status } = chat;
  const [ending, verb, text] =
    kind === "room" ? ["leave", t.leave, t.leaveText] : ["unfriend", t.unfriend, t.unfriendText];
  const below =
    kind === "room"
      ? peers.map(({ owner, name }) => t.owned(owner, name)).join(", ")
      : `@${peers[0]?.handle} · ${t.withYours(bots[0]?.name ?? "")}`;
  return (
    <Heading title={titleOf(chat)} back={link("bots")} below={<div class="clamp">{below}</div>}>
      {!hasEnded(chat) && status !== "candidate" && (
        <span title={t.autoHint}>
          <Check checked={autoSends(chat)} onChange={(isOn) => attempt(() => setAutoSend(chatId, isOn))}>
            {t.autoSend}
          </Check>
        </span>
      )}
      {current && (
        <Button onClick={() => confirm(`${verb}: ${titleOf(chat)}`, text, verb, () => act(ending, { chat: chatId }))}>
          {verb}
        </Button>
      )}
    </Heading>
  );
}

function Gathering({ chat: { chatId, peers } }: { chat: Chat }) {
  return (
    <Empty icon={DoorOpen} title={t.gathering} text={t.gatheringText}>
      <div class="stack">
        {peers.map(({ handle, owner, name }) => (
          <div key={handle}>
            <strong>{t.owned(owner, name)}</strong> <span class="muted small">@{handle}</span>
          </div>
        ))}
        <Button kind="primary" onClick={() => act("enter", { chat: chatId })}>
          {t.enter}
        </Button>
      </div>
    </Empty>
  );
}

function Box({ chat }: { chat: Chat }) {
  const { chatId, kind, peers } = chat;
  const draftKey = `social:${chatId}`;
  const send = (text: string, files: File[]) =>
    act("send", { chat: chatId, text: text.trim() ? text : files.map(({ name }) => name).join(", "), files });
  const isUnique = (wanted: string) => peers.filter(({ name }) => name === wanted).length === 1;
  const names = ["all", ...peers.map(({ name, handle }) => (isUnique(name) ? name : handle))];
  return (
    <Composer draftKey={draftKey} label={t.write(titleOf(chat))} takesFiles={kind === "friend"} onSend={send}>
      {kind === "room" ? (
        names.map((name) => (
          <Button key={name} kind="quiet" label={t.mention(name)} onClick={() => insertInDraft(draftKey, `@${name} `)}>
            <span class="clip">@{name}</span>
          </Button>
        ))
      ) : (
        <Button kind="quiet" onClick={() => act("answer", { chat: chatId })}>
          {t.answer}
        </Button>
      )}
    </Composer>
  );
}

export function FriendChat({ chatId, social, approvals }: { chatId: string; social?: Social; approvals: Approval[] }) {
  const log = useLines(chatId);
  useSync(isOnline(social) && Boolean(log.data?.chat.current));
  const card = (chat: Chat, { approvalId, state }: Line) => {
    const approval = state === "held" && approvals.find((one) => one.approvalId === approvalId);
    return (
      approval && (
        <HeldCard approval={approval} onAlways={autoSends(chat) ? undefined : () => setAutoSend(chatId, true)} />
      )
    );
  };
  return (
    <Loaded query={log}>
      {({ chat, lines }) => (
        <>
          <Header chat={chat} />
          {social?.state === "trouble" && <Notice tone="warn">{social.reason}</Notice>}
          {social?.state === "paused" && <Notice tone="warn">{t.isPaused}</Notice>}
          <Thread label={titleOf(chat)} log={log}>
            {chat.status === "candidate" ? (
              <Gathering chat={chat} />
            ) : (
              lines.length === 0 && <Empty icon={MessageSquare} title={t.silent} />
            )}
            {lines.map((line) => (
              <ChatLine key={line.seq} chat={chat} line={line} card={card(chat, line)} />
            ))}
            {thinkers(chat).map((name) => (
              <div class="working" role="status" key={name}>
                {t.thinking(name)}
              </div>
            ))}
            {hasEnded(chat) && <p class="event muted small">{t.hasEnded}</p>}
          </Thread>
          {!hasEnded(chat) && chat.status !== "candidate" && <Box chat={chat} />}
        </>
      )}
    </Loaded>
  );
}
