import type { FakePython } from "./python.ts";
import type { Scratch } from "./scratch.ts";

export const KEY = "sk-test-0123456789abcdef";
export const DOT_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";
export const MODEL = { id: "m", contextWindow: 1_000_000, maxTokens: 4096, input: ["text", "image"] };

/** A question that the host puts to its user. */
export interface Dialog {
  text: string;
  answer(words: string): Promise<void>;
  dismiss(): Promise<void>;
  /** Picks an option, in a host that tells that from typing its label. */
  choose?(label: string): Promise<void>;
}

/** dsh or pi, driven as a user would. */
export interface Harness {
  readonly scratch: Scratch;
  readonly python: FakePython;
  /** The name of the `write` tool's path field. */
  readonly pathField: string;
  /** Installs the packed tarball, and points the host at a model server. */
  install(baseUrl: string): Promise<void>;
  /** Starts the host, in the session that it had before if there was one. */
  start(): Promise<void>;
  /** Moves to a new session. */
  newSession(): Promise<void>;
  /** Runs what follows `/pbot`. */
  command(line: string): Promise<{ text: string; succeeded: boolean }>;
  prompt(text: string): Promise<void>;
  /** Writes to the main model in the middle of its turn. */
  steer(text: string): Promise<void>;
  abort(): Promise<void>;
  idle(): Promise<void>;
  dialog(): Promise<Dialog>;
  /** Refuses the host's next request for permission, and returns its text. */
  deny(): Promise<string>;
  stop(signal: "SIGTERM" | "SIGKILL"): Promise<void>;
}
