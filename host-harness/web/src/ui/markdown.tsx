// Markdown from models and people. Markup in it stays text, and an image becomes a link, so nothing is fetched.

import DOMPurify from "dompurify";
import { Marked } from "marked";
import { useLayoutEffect, useRef } from "preact/hooks";
import { literal } from "../lib/format.ts";

const asText = (text: string) => text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);

const parser = new Marked({
  breaks: true,
  tokenizer: { html: () => undefined, tag: () => undefined },
  renderer: {
    image: ({ href, text }) => `<a href="${asText(href)}">${asText(text || href)}</a>`,
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  },
});

const ALLOWED = {
  ALLOWED_TAGS:
    "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul".split(" "),
  ALLOWED_ATTR: ["href", "start", "align"],
  ADD_URI_SAFE_ATTR: ["start", "align"],
  ALLOWED_URI_REGEXP: /^(https?|mailto):/i,
};

function render(text: string): Node {
  let html: string;
  try {
    html = parser.parse(text, { async: false });
  } catch {
    // Nested too deeply.
    return new Text(text);
  }
  const fragment = DOMPurify.sanitize(html, { ...ALLOWED, RETURN_DOM_FRAGMENT: true }) ?? new DocumentFragment();
  for (const link of fragment.querySelectorAll("a[href]")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.getAttribute("href") });
  }
  for (const wide of fragment.querySelectorAll<HTMLElement>("pre, table")) wide.tabIndex = 0;
  return fragment;
}

/** `text` in pieces, of which every second one is `needle`, in any letter case. */
export function splitAt(text: string, needle: string): string[] {
  const pattern = literal(needle.trim());
  return pattern ? text.split(new RegExp(`(${pattern})`, "iu")) : [text];
}

function mark(parent: Node, needle: string): void {
  const marked = (piece: string, index: number) =>
    index % 2 ? Object.assign(document.createElement("mark"), { textContent: piece }) : piece;
  for (const child of [...parent.childNodes]) {
    if (child instanceof Text) child.replaceWith(...splitAt(child.data, needle).map(marked));
    else mark(child, needle);
  }
}

/** `marked` is text to highlight. */
export function Markdown({ text, marked }: { text: string; marked?: string }) {
  const element = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    element.current?.replaceChildren(render(text));
    if (element.current && marked) mark(element.current, marked);
  }, [text, marked]);
  return <div class="markdown" ref={element} />;
}
