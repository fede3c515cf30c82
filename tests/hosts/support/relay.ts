// The real `pbot social serve`, on loopback.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { join } from "node:path";
import { end, PBOT, Scratch, until } from "./scratch.ts";

export async function startRelay(): Promise<{ url: string; close(): Promise<void> }> {
  const scratch = new Scratch();
  const words = ["social", "serve", "--port", "0", "--data", join(scratch.base, "relay")];
  const child = spawn(PBOT, words, { env: scratch.env, stdio: ["ignore", "pipe", "inherit"] });
  let output = "";
  child.stdout.on("data", (piece) => {
    output += piece;
  });
  const [url] = await until("the social server listens", () => {
    assert.equal(child.exitCode, null, output);
    return /http:\/\/127\.0\.0\.1:\d+(?=\D)/.exec(output);
  });
  return { url, close: () => end(child, "SIGKILL").then(() => scratch.remove()) };
}
