// Numbers and times, as the reader's language writes them.

import { Cell } from "./cell.ts";
import { language, words } from "./words.ts";

const t = words({ h: ["h", "小时"], m: ["m", "分"], s: ["s", "秒"], ms: ["ms", "毫秒"] });

/** The time, to the second. */
export const clock = new Cell(Date.now());
setInterval(() => {
  clock.value = Date.now();
}, 1000);

function inEachLanguage<T>(make: (locale: string) => T): () => T {
  const made: { en?: T; zh?: T } = {};
  return () => {
    made[language.value] ??= make(navigator.language.startsWith(language.value) ? navigator.language : language.value);
    return made[language.value] as T;
  };
}

const numbers = inEachLanguage((locale) => new Intl.NumberFormat(locale));
const times = inEachLanguage((locale) => new Intl.DateTimeFormat(locale, { timeStyle: "short" }));
const dates = inEachLanguage((locale) => new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" }));

/** A count that is not known is a dash, never a zero. */
export const number = (value: number | null | undefined): string => (value == null ? "–" : numbers().format(value));

export function moment(time: number | string): string {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? times : dates)().format(date);
}

export function duration(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  const minutes = Math.floor(seconds / 60);
  if (minutes === 0) return `${seconds}${t.s}`;
  if (minutes < 60) return `${minutes}${t.m} ${seconds % 60}${t.s}`;
  return `${Math.floor(minutes / 60)}${t.h} ${minutes % 60}${t.m}`;
}

/** For times that may be well under a second. One that is not known is a dash. */
export function preciseDuration(ms: number | null): string {
  if (ms === null) return "–";
  if (ms < 1000) return `${Math.round(ms)}${t.ms}`;
  return ms < 59_950 ? `${(ms / 1000).toFixed(1)}${t.s}` : duration(ms);
}

const TO_THE_SECOND = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" } as const;
const seconds = inEachLanguage((locale) => new Intl.DateTimeFormat(locale, TO_THE_SECOND));
const fractions = inEachLanguage(
  (locale) => new Intl.DateTimeFormat(locale, { ...TO_THE_SECOND, fractionalSecondDigits: 2 }),
);

export const timeOfDay = (time: number, isFine = false): string => (isFine ? fractions : seconds)().format(time);

export const fileSize = (bytes: number): string =>
  bytes < 1024 ? `${bytes} B` : `${number(Math.round(bytes / 1024))} KiB`;

export const fileName = (path: string): string => path.slice(path.lastIndexOf("/") + 1) || path;

/** A regular expression's source that matches just this text. */
export const literal = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
