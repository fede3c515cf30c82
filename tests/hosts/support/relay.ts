// The real `pbot social serve`, on loopback.

import { spawn } from "node:child_process";
import { join } from "node:path";
import { addressOf, end, PBOT, Scratch } from "./scratch.ts";

export async function startRelay(): Promise<{ url: string; close(): Promise<void> }> {
  const scratch = new Scratch();
  const words = ["social", "serve", "--port", "0", "--data", join(scratch.base, "relay")];
  const child = spawn(PBOT, words, { env: scratch.env, stdio: ["ignore", "pipe", "inherit"] });
  const url = await addressOf("the social server", child);
  return { url, close: () => end(child, "SIGKILL").then(() => scratch.remove()) };
}
