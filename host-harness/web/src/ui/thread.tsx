// A column of messages that keeps to its end, unless the reader has scrolled up.

import { ArrowDown } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Log } from "../lib/log.ts";
import { common, words } from "../lib/words.ts";
import { Avatar, Button, type Parent } from "./basics.tsx";

const t = words({ latest: ["Go to the latest", "回到最新"] });

const SLACK_PX = 48;

export function Thread({ label, log, children }: Parent & { label: string; log?: Log<unknown> }) {
  const element = useRef<HTMLDivElement>(null);
  const place = useRef({ isAtEnd: true, top: 0 }).current;
  const [isAtEnd, setAtEnd] = useState(true);
  const toEnd = () => element.current?.scrollTo({ top: element.current.scrollHeight });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => place.isAtEnd && toEnd());
    for (const watched of [element.current, element.current?.firstElementChild]) if (watched) observer.observe(watched);
    return () => observer.disconnect();
  }, []);
  const settle = (atEnd: boolean) => {
    place.isAtEnd = atEnd;
    setAtEnd(atEnd);
    log?.setAtEnd(atEnd);
  };
  const onScroll = ({ currentTarget }: Event) => {
    const { scrollTop, scrollHeight, clientHeight } = currentTarget as Element;
    // Content that grows moves the end away too, so only a move upwards counts as leaving it.
    if (scrollHeight - scrollTop - clientHeight < SLACK_PX) settle(true);
    else if (scrollTop < place.top) settle(false);
    place.top = scrollTop;
  };
  const showEarlier = () => {
    settle(false);
    // A browser keeps the reader's place as content comes in above, but not at the very top.
    if (element.current?.scrollTop === 0) element.current.scrollTop = 1;
    log?.showEarlier?.();
  };
  return (
    <div class="thread">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <section class="scroll" ref={element} onScroll={onScroll} tabIndex={0} aria-label={label}>
        <div class="messages">
          {log?.showEarlier && (
            <div class="earlier">
              <Button onClick={showEarlier}>{common.earlier}</Button>
            </div>
          )}
          {children}
        </div>
      </section>
      {!isAtEnd && <Button icon={ArrowDown} label={t.latest} onClick={toEnd} />}
    </div>
  );
}

interface MessageProps extends Parent {
  author: string;
  /** The reader wrote it. */
  isOwn?: boolean;
  /** Shown beside the author. */
  meta?: ComponentChildren;
}

export function Message({ author, isOwn, meta, children }: MessageProps) {
  return (
    <article class={`message ${isOwn ? "own" : ""}`}>
      {!isOwn && <Avatar name={author} />}
      <div class="said">
        <header class="row small">
          <strong class="clip">{author}</strong>
          {meta}
        </header>
        <div class="words">{children}</div>
      </div>
    </article>
  );
}
