// Keys to mask in whatever agents read.

import type { Tools } from "./capabilities.ts";
import { failedOutput } from "./errors.ts";

/** Shorter values, such as the `none` that local servers take, would mask ordinary words. */
const MIN_SECRET_BYTES = 8;

const fromEnvironment = (): string[] =>
  Object.entries(process.env).flatMap(([name, value]) => (name.endsWith("_API_KEY") && value ? [value] : []));

export class Secrets {
  /** The longest first: one that holds another must be masked first, or its remainder would show. */
  readonly #secrets: Buffer[] = [];

  constructor(secrets = fromEnvironment()) {
    for (const secret of secrets) this.add(secret);
  }

  add(text: string): void {
    const secret = Buffer.from(text);
    if (secret.length < MIN_SECRET_BYTES || this.#secrets.some((known) => known.equals(secret))) return;
    this.#secrets.push(secret);
    this.#secrets.sort((a, b) => b.length - a.length);
  }

  /** The margin to read around a piece, so that no secret is cut in two. */
  get margin(): number {
    return this.#secrets[0]?.length ?? 0;
  }

  /** Overwrites each secret with as many `*`, and says whether any reached into `start` to `end`. */
  mask(bytes: Buffer, start = 0, end = bytes.length): boolean {
    let masked = false;
    for (const secret of this.#secrets) {
      for (let at = bytes.indexOf(secret); at >= 0; at = bytes.indexOf(secret, at + secret.length)) {
        bytes.fill("*", at, at + secret.length);
        masked ||= at < end && at + secret.length > start;
      }
    }
    return masked;
  }

  maskText(text: string): string {
    const bytes = Buffer.from(text);
    return this.mask(bytes) ? bytes.toString() : text;
  }

  masking(tools: Tools): Tools {
    return {
      list: () => tools.list(),
      needsApproval: (call) => tools.needsApproval(call),
      run: async (call, signal) => {
        const output = await tools.run(call, signal).catch(failedOutput);
        return { ...output, text: this.maskText(output.text) };
      },
    };
  }
}
