// The guard's verdict on a file that the host's own main model wants to change.

import { homedir } from "node:os";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { Setup } from "../engine.ts";
import { Guard, protection } from "../files/guard.ts";

export type Verdict = { kind: "allow" } | { kind: "ask" | "deny"; reason: string };

/** A path as models write them. */
export function absolute(cwd: string, given: string): string {
  if (given.startsWith("file://")) return fileURLToPath(given);
  return resolve(cwd, given.replace(/^~(?=\/|$)/, homedir));
}

export function judgeWrite({ root, hidden }: Setup, given: string): Verdict {
  const { path, zone } = new Guard(root, hidden).resolve(given);
  const refusal = protection(path, zone);
  if (refusal) return { kind: "deny", reason: refusal };
  return zone === "outside" ? { kind: "ask", reason: `${path} is outside the workspace ${root}` } : { kind: "allow" };
}

/** The strictest verdict on the files that an `apply_patch` call names, in whichever of its arguments. */
export function judgePatch(setup: Setup, cwd: string, input: unknown): Verdict {
  const texts = [input, ...Object.values(input ?? {})].filter((value) => typeof value === "string");
  const headers = texts.flatMap((text) => [...text.matchAll(/^\s*\*{3} (?:\w+ File|Move to):(.+)$/gm)]);
  const verdicts = headers.map(([, path = ""]) => judgeWrite(setup, absolute(cwd, path.trim())));
  const strictest = verdicts.find(({ kind }) => kind === "deny") ?? verdicts.find(({ kind }) => kind === "ask");
  return strictest ?? verdicts[0] ?? { kind: "ask", reason: "pbot cannot tell which files this patch changes" };
}
