// One line of a chat with another home. Its text is never Markdown, whoever wrote it.

import { Download, FolderDown, Paperclip } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { fileSize, literal } from "../../lib/format.ts";
import { downloadBytes, read } from "../../lib/transport.ts";
import { common } from "../../lib/words.ts";
import { Badge, Button, Time } from "../../ui/basics.tsx";
import { Message } from "../../ui/thread.tsx";
import { act, type Chat, type Line } from "./types.ts";
import { t } from "./words.ts";

/** A name may hold spaces, so a mention is the longest one on the roster, and does not end at a space. */
function withMentions(text: string, { kind, peers }: Chat): ComponentChildren {
  if (kind !== "room") return text;
  const names = ["all", ...peers.flatMap(({ name, handle }) => [name, handle])]
    .sort((a, b) => b.length - a.length)
    .map(literal);
  const mention = new RegExp(`(?<![a-z0-9])(@(?:${names.join("|")}))(?![a-z0-9])`, "i");
  return text.split(mention).map((piece, index) => (index % 2 ? <span class="mention">{piece}</span> : piece));
}

function Files({ chat, line: { seq, files, state } }: { chat: string; line: Line }) {
  const [saved, setSaved] = useState<string[]>();
  const download = async (index: number, name: string) => {
    const { base64 } = await read<{ base64: string }>("social", { action: "file", chat, seq, index });
    downloadBytes(
      name,
      Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)),
    );
  };
  const save = async () => setSaved((await act<{ paths: string[] }>("save", { chat, seq })).paths);
  return (
    <>
      <div class="chips">
        {files.map(({ name, size, here, error }, index) => (
          <span class="chip" key={index}>
            <Paperclip />
            <span class="clip">{name}</span>
            <span class="muted">{error ?? fileSize(size)}</span>
            {here && (
              <Button kind="quiet" icon={Download} label={t.download(name)} onClick={() => download(index, name)} />
            )}
          </span>
        ))}
        {state === "received" && !saved && <Button kind="quiet" icon={FolderDown} label={t.saveFiles} onClick={save} />}
      </div>
      {saved && (
        <div class="muted small" role="status">
          {t.saved(saved.join(", "))}
        </div>
      )}
    </>
  );
}

/** `card` decides the line while it is held, and stands in place of its text. */
export function ChatLine({ chat, line, card }: { chat: Chat; line: Line; card?: ComponentChildren }) {
  const { author, name, handle, text, files, state, reason, time } = line;
  if (author === "system") return <p class="event muted small">{text}</p>;
  const isWithheld = state === "rejected" || state === "failed" || state === "notDelivered";
  return (
    <Message
      author={author === "you" ? common.you : name}
      isOwn={author === "you" && !card}
      meta={
        <>
          {author !== "you" && <span class="tag">{t[author === "bot" ? "yourBot" : author]}</span>}
          {handle && <span class="clip">@{handle}</span>}
          <Time at={time} />
          {state !== "received" && <Badge state={state === "rejected" ? "unsent" : state} />}
        </>
      }
    >
      {card ? <div>{card}</div> : <div class={`verbatim ${isWithheld ? "muted" : ""}`}>{withMentions(text, chat)}</div>}
      {files.length > 0 && <Files chat={chat.chatId} line={line} />}
      {reason && <div class="muted small">{reason}</div>}
    </Message>
  );
}
