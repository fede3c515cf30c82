// A window on a log that only grows, such as a conversation or a team's messages.

import { useMemo } from "preact/hooks";
import { type Follow, type Query, useLoad } from "./query.ts";

/** While the reader is at the end, older items than these are let go. */
const MAX_KEPT = 150;

export interface Range {
  after?: number;
  before?: number;
}

export interface Log<Page> extends Query<Page> {
  /** Absent when the window reaches back to the start. */
  showEarlier?: () => void;
  /** Tells whether the reader is at the end. */
  setAtEnd(isAtEnd: boolean): void;
}

/** `load` gives the last page of consecutive items in a range. The log's first item has the seq `firstSeq`. */
export function useLog<Page extends { items: { seq: number }[] }>(
  key: string | undefined,
  firstSeq: number,
  load: (range: Range) => Promise<Page>,
  follow?: Follow,
): Log<Page> {
  const reader = useMemo(() => ({ wantsEarlier: false, isAtEnd: true }), [key]);
  const extend = async (last?: Page): Promise<Page> => {
    let kept = last?.items ?? [];
    const [before, after] = [kept[0]?.seq, kept.at(-1)?.seq];
    const goesBack = reader.wantsEarlier;
    reader.wantsEarlier = false;
    if (goesBack) {
      kept = [...(await load({ before })).items, ...kept];
      reader.isAtEnd = false;
    }
    const page = await load({ after });
    const hasGap = after !== undefined && (page.items[0]?.seq ?? 0) > after + 1;
    // Someone who is reading further up keeps their place, and the rest comes when they scroll down.
    if (hasGap) return reader.isAtEnd ? page : { ...page, items: kept };
    const items = [...kept, ...page.items];
    return { ...page, items: reader.isAtEnd && page.items.length > 0 ? items.slice(-MAX_KEPT) : items };
  };
  const query = useLoad(key, extend, follow);
  const showEarlier = () => {
    reader.wantsEarlier = true;
    query.reload();
  };
  return {
    ...query,
    showEarlier: (query.data?.items[0]?.seq ?? firstSeq) > firstSeq ? showEarlier : undefined,
    setAtEnd(isAtEnd) {
      if (isAtEnd && !reader.isAtEnd) query.reload();
      reader.isAtEnd = isAtEnd;
    },
  };
}
