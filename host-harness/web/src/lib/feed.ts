// The change feed. A change only says that something should be read again: commands give the truth.

import { Cell, cellsBy } from "./cell.ts";

/** The server sends something every four seconds, so a feed this quiet is dead. */
const MAX_SILENCE_MS = 10_000;
const RECONNECT_MS = 1000;
/** A browser has few connections for all its tabs, so a hidden one gives its feed up. */
const MAX_HIDDEN_MS = 30_000;
/** Not every change is announced, so everything shown is also read this often. */
const REFRESH_MS = 4000;

export interface Change {
  type: string;
  agentId?: string;
  text?: string;
  [field: string]: unknown;
}

/** What an agent has streamed of its present answer. */
export interface Speech {
  text: string;
  /** It has ended, and is in the records. */
  isSaid?: boolean;
  /** The page joined after it began. */
  isTail?: boolean;
}

export const connection = new Cell<"connecting" | "live" | "lost" | "locked">("connecting");
export const speechOf = cellsBy(() => new Cell<Speech | undefined>(undefined));

const listeners = new Set<(change?: Change) => void>();
const speakers = new Set<string>();
let stream: AbortController | undefined;
let heardAt = 0;
let shownAt = Date.now();

/** The listener gets nothing when anything at all may have changed. */
export function onChange(listener: (change?: Change) => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export function changed(change?: Change): void {
  for (const listener of listeners) listener(change);
}

function take(change: Change): void {
  const { type, agentId, text = "" } = change;
  if (agentId) {
    const speech = speechOf(agentId);
    const present = speech.value && !speech.value.isSaid ? speech.value : { text: "", isTail: true };
    if (type === "delta") speech.value = { ...present, text: present.text + text };
    else if (type === "step" || type === "retry") speech.value = { text: "" };
    else if (type === "said") speech.value = { text, isSaid: true };
    else if (type === "cycle" && change.state === "running") speech.value = undefined;
    speakers.add(agentId);
  }
  if (type !== "delta") changed(change);
}

async function listen(): Promise<void> {
  const own = new AbortController();
  stream = own;
  heardAt = Date.now();
  try {
    const response = await fetch("api/events", { signal: own.signal });
    if (response.status === 401) connection.value = "locked";
    if (!response.ok || !response.body) return;
    for (const agentId of speakers) speechOf(agentId).value = undefined;
    speakers.clear();
    connection.value = "live";
    changed();
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      heardAt = Date.now();
      const lines = (rest + piece.value).split("\n");
      rest = lines.pop() ?? "";
      for (const line of lines) if (line.startsWith("data:")) JSON.parse(line.slice(5)).forEach(take);
    }
  } catch {
    // It ends in the same way, however it broke.
  } finally {
    own.abort();
    stream = undefined;
    if (connection.value !== "locked") connection.value = document.hidden ? "connecting" : "lost";
  }
}

function tend(): void {
  const now = Date.now();
  if (!document.hidden) shownAt = now;
  const isWanted = now - shownAt < MAX_HIDDEN_MS;
  if (!stream && isWanted) listen();
  else if (!isWanted || now - heardAt > MAX_SILENCE_MS) stream?.abort();
}

export function followChanges(): void {
  tend();
  setInterval(tend, RECONNECT_MS);
  setInterval(() => document.hidden || connection.value === "locked" || changed(), REFRESH_MS);
  document.addEventListener("visibilitychange", tend);
}
