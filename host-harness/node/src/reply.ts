// Parts of a reply, as every lent model builds them.

import type { model } from "./wit.ts";

/** Counts as a provider reported them. Counts that cannot be true are unknown, so that the answer is kept. */
export function tokens(...counts: [uncached: number, read: number, write: number, output: number]) {
  if (!counts.every((count) => Number.isSafeInteger(count) && count >= 0)) return undefined;
  const [uncachedInput, cacheRead, cacheWrite, output] = counts.map(BigInt);
  return { uncachedInput, cacheRead, cacheWrite, output } as model.Tokens;
}

/** `finished` and `length` are the provider's names for a normal end and for an answer cut short. */
export function stopOf(reason: string, finished: string[], length: string): model.Stop {
  if (finished.includes(reason)) return { tag: "finished" };
  return reason === length ? { tag: "length" } : { tag: "other", val: reason };
}
