// The WASI that the component gets: clocks, random numbers and a place for its last words. Nothing else exists.

import { randomFillSync } from "node:crypto";

const MAX_STDERR_BYTES = 16 << 10;

const pool = new BigUint64Array(256);
let unused = 0;

function getRandomU64(): bigint {
  if (unused === 0) unused = randomFillSync(pool).length;
  return pool[--unused] as bigint;
}

class Resource {}

class Pollable {
  block(): void {}
}

export class Wasi {
  /** A panic's message, which the trap itself does not carry. */
  stderr = "";

  imports(): Record<string, object> {
    const wasi = this;
    class OutputStream {
      checkWrite = (): bigint => BigInt(MAX_STDERR_BYTES);
      subscribe = (): Pollable => new Pollable();
      write(bytes: Uint8Array): void {
        wasi.stderr = (wasi.stderr + Buffer.from(bytes).toString()).slice(-MAX_STDERR_BYTES);
      }
      blockingWriteAndFlush = this.write;
      blockingFlush(): void {}
    }
    const none = () => undefined;
    const exit = () => {
      throw new Error("the component exited");
    };
    const now = () => {
      const milliseconds = Date.now();
      return { seconds: BigInt(Math.floor(milliseconds / 1000)), nanoseconds: (milliseconds % 1000) * 1e6 };
    };
    return {
      "wasi:cli/environment": { getEnvironment: () => [] },
      "wasi:cli/exit": { exit },
      "wasi:cli/stderr": { getStderr: () => new OutputStream() },
      "wasi:cli/stdin": { getStdin: () => new Resource() },
      "wasi:cli/stdout": { getStdout: () => new OutputStream() },
      "wasi:cli/terminal-input": { TerminalInput: Resource },
      "wasi:cli/terminal-output": { TerminalOutput: Resource },
      "wasi:cli/terminal-stderr": { getTerminalStderr: none },
      "wasi:cli/terminal-stdin": { getTerminalStdin: none },
      "wasi:cli/terminal-stdout": { getTerminalStdout: none },
      "wasi:clocks/monotonic-clock": { now: process.hrtime.bigint },
      "wasi:clocks/wall-clock": { now },
      "wasi:io/error": { Error: Resource },
      "wasi:io/poll": { Pollable },
      "wasi:io/streams": { InputStream: Resource, OutputStream },
      "wasi:random/insecure-seed": { insecureSeed: () => [getRandomU64(), getRandomU64()] },
      "wasi:random/random": { getRandomU64 },
    };
  }
}
