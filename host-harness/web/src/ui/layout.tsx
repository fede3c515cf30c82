// The frames that views sit in.

import { ArrowLeft } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { common } from "../lib/words.ts";
import type { Parent } from "./basics.tsx";

interface HeadingProps extends Parent {
  title: string;
  beside?: ComponentChildren;
  below?: ComponentChildren;
  /** The list that this is a detail of, which a narrow window links back to. */
  back?: string;
}

/** A title bar. Its children are the actions. */
export function Heading({ title, beside, below, back, children }: HeadingProps) {
  const Title = back ? "h2" : "h1";
  return (
    <header class="heading">
      {back && (
        <a class="button quiet square back" href={back} aria-label={common.back}>
          <ArrowLeft />
        </a>
      )}
      <div class="titles">
        <div class="row">
          <Title class="clip">{title}</Title>
          {beside}
        </div>
        {below && <div class="muted small">{below}</div>}
      </div>
      <div class="actions">{children}</div>
    </header>
  );
}

/** The part of a pane that scrolls. */
export const Body = ({ children }: Parent) => (
  // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
  <div class="scroll" tabIndex={0}>
    <div class="body">{children}</div>
  </div>
);

interface SplitProps extends Parent {
  list: ComponentChildren;
  isOpen: boolean;
  /** The list needs more width than most. */
  isRoomy?: boolean;
}

/** A list beside a detail. A narrow window shows the detail if `isOpen`, and otherwise the list. */
export function Split({ list, isOpen, isRoomy, children }: SplitProps) {
  return (
    <div class={`split ${isOpen ? "open" : ""} ${isRoomy ? "roomy" : ""}`}>
      <div class="pane master">{list}</div>
      <div class="pane detail">{children}</div>
    </div>
  );
}

export function moveFocus(event: KeyboardEvent): void {
  const links = [...(event.currentTarget as Element).querySelectorAll("a")];
  const at = links.indexOf(event.target as HTMLAnchorElement);
  const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: links.length - 1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  links[next]?.focus();
}

/** Holds `Item`s, which the arrow keys move among. `after` follows the last. */
export function List({ label, after, children }: Parent & { label: string; after?: ComponentChildren }) {
  return (
    <div class="scroll list">
      <ul aria-label={label} onKeyDown={moveFocus}>
        {children}
      </ul>
      {after}
    </div>
  );
}

/** `Item`s that are out of the way until they are wanted. With none, it is nothing. */
export function Folded({ label, children }: { label: string; children: ComponentChildren[] }) {
  const [isOpen, setOpen] = useState(false);
  if (children.length === 0) return null;
  return (
    <details class="folded" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {label} ({children.length})
      </summary>
      <ul aria-label={label} onKeyDown={moveFocus}>
        {isOpen && children}
      </ul>
    </details>
  );
}

interface ItemProps extends Parent {
  href: string;
  isCurrent?: boolean;
  title: string;
  lead?: ComponentChildren;
  aside?: ComponentChildren;
}

export function Item({ href, isCurrent, title, lead, aside, children }: ItemProps) {
  return (
    <li>
      <a class="item" href={href} aria-current={isCurrent ? "true" : undefined}>
        {lead}
        <div class="grow">
          <div class="row">
            <strong class="grow clip">{title}</strong>
            {aside}
          </div>
          <div class="muted small">{children}</div>
        </div>
      </a>
    </li>
  );
}
