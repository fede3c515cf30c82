// The archive's text, with what was searched for marked.

import { Markdown, splitAt } from "../../ui/markdown.tsx";
import { Message } from "../../ui/thread.tsx";
import { t } from "./words.ts";

/** The archive labels speakers in Chinese, as Personal Bot's does. */
const SPEAKERS = { 用户: "user", 协调者要求: "delegated", 助手: "assistant" } as const;
const LABEL = `(${Object.keys(SPEAKERS).join("|")})：`;

const speaker = (label?: string) => t[SPEAKERS[label as keyof typeof SPEAKERS]];

export const inOneLine = (text: string): string =>
  text.replace(new RegExp(`(?<=^|\\s)${LABEL}\\s`, "g"), (_, label) => `${speaker(label)}: `);

/** A session with no name of its own goes by its first exchange, of which the question is enough. */
export const titleOf = (name: string): string =>
  (new RegExp(`^${LABEL} `).test(name) && name.split(new RegExp(` ?${LABEL} ?`))[2]) || name;

export function Marked({ text, query }: { text: string; query: string }) {
  return <>{splitAt(text, query).map((piece, index) => (index % 2 ? <mark key={index}>{piece}</mark> : piece))}</>;
}

export function Exchange({ text, query }: { text: string; query: string }) {
  const [opening = "", ...rest] = text.split(new RegExp(`(?:^|\\n\\n)${LABEL}\\n`));
  const turn = (words: string, index: number) =>
    index % 2 === 1 && (
      <Message key={index} author={speaker(rest[index - 1])}>
        <Markdown text={words} marked={query} />
      </Message>
    );
  return (
    <>
      {opening && <Markdown text={opening} marked={query} />}
      {rest.map(turn)}
    </>
  );
}
