// The `social` service: requests to the user's Bot Social server, and the tokens that they carry.

import { hash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { isIPv4 } from "node:net";
import { dirname, join } from "node:path";
import { readBody } from "./body.ts";
import type { Http } from "./capabilities.ts";
import { codeOf, messageOf, PbotError } from "./errors.ts";
import { withFile } from "./files/access.ts";
import { libraryFolder } from "./folders.ts";
import { Secrets } from "./secrets.ts";
import type { http } from "./wit.ts";

type Outcome = http.Ended["outcome"];

const SERVICE = "social";
const TIMEOUT_MS = 30_000;
const MAX_BODY_BYTES = 32 << 20;
/** Any other failure may have come after the request arrived, and so counts as unknown. */
const NEVER_SENT =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|ERR_TLS_CERT_ALTNAME_INVALID)$|CERT|^UNABLE_TO_VERIFY/;

const isLocal = (host: string): boolean =>
  ["localhost", "[::1]", "[::]", "0.0.0.0"].includes(host) || (isIPv4(host) && host.startsWith("127."));

/** A server's address in its one spelling. A token must never cross a network in the clear. */
function parseAddress(text: unknown): string {
  const url = typeof text === "string" ? URL.parse(text.trim()) : null;
  if (!url || !(url.protocol === "https:" || (url.protocol === "http:" && isLocal(url.hostname)))) {
    throw new PbotError(
      "INVALID_INPUT",
      "the social server must be an https:// address, or an http:// one on this machine",
    );
  }
  if (url.username || url.password || /[?#]/.test(url.href)) {
    throw new PbotError("INVALID_INPUT", "the social server must hold no user name, password, query or fragment");
  }
  return url.href.replace(/\/+$/, "");
}

/** Durably, at once, and for the user's eyes alone. */
function replace(file: string, text: string): void {
  const draft = `${file}.${randomUUID()}`;
  fs.mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  fs.writeFileSync(draft, text, { mode: 0o600, flush: true });
  fs.renameSync(draft, file);
  withFile(dirname(file), "r", fs.fsyncSync);
}

/** A body with the token that it grants taken out, and that token. */
function takeToken(body: string): [body: string, token?: string] {
  try {
    const answer = JSON.parse(body);
    const { token } = answer.connector;
    answer.connector.token = null;
    return typeof token === "string" ? [JSON.stringify(answer), token] : [body];
  } catch {
    return [body];
  }
}

const tooLarge = () => new Error(`the answer is over ${MAX_BODY_BYTES >> 20} MiB`);

/** Reaches one server, and no other. Its tokens are the command line's, so a workspace is the same home in each host. */
export class Social implements Http {
  /** Set by the engine, which masks each token in whatever agents read. */
  onSecret?: (secret: string) => void;
  readonly #address: string;

  /** Throws for an address that is not safe to use. */
  constructor(server: string) {
    this.#address = parseAddress(server);
  }

  describe(service: string): http.Endpoint | undefined {
    return service === SERVICE ? { address: this.#address, online: true } : undefined;
  }

  async request(request: http.Request, signal: AbortSignal): Promise<Outcome> {
    const file = join(libraryFolder(), "social", hash("sha256", `${request.account} ${this.#address}`));
    let isSent = false;
    try {
      const token = fs.existsSync(file) ? fs.readFileSync(file, "utf8") : undefined;
      const prepared = this.#prepare(request, token);
      isSent = true;
      const limit = AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]);
      const response = await fetch(prepared, { signal: limit });
      const whole = await readBody(response.body ?? [], MAX_BODY_BYTES, tooLarge);
      const [body, granted] = response.status === 201 ? takeToken(whole) : [whole];
      if (granted !== undefined) replace(file, granted);
      const tokens = [token, granted].filter((known) => known !== undefined);
      for (const known of tokens) this.onSecret?.(known);
      return { tag: "ok", val: { status: response.status, body: new Secrets(tokens).maskText(body) } };
    } catch (error) {
      const cause = (error as Error).cause ?? error;
      const mayHaveArrived = isSent && !NEVER_SENT.test(String(codeOf(cause)));
      const val = messageOf(cause) || String(codeOf(cause));
      return { tag: "err", val: { tag: mayHaveArrived ? "unknown" : "unreachable", val } };
    }
  }

  #prepare({ service, address, method, path, body }: http.Request, token: string | undefined): Request {
    const url = new URL(address + path);
    if (this.describe(service)?.address !== address || !url.href.startsWith(`${address}/`)) {
      throw new Error(`${url} is not on the configured server`);
    }
    const headers = new Headers({ accept: "application/json, text/event-stream" });
    if (body !== undefined) headers.set("content-type", "application/json");
    if (token !== undefined) {
      this.onSecret?.(token);
      // The error that a bad header raises would quote it.
      if (/[^!-~]/.test(token)) throw new Error("the stored token is damaged");
      headers.set("authorization", `Bearer ${token}`);
    }
    return new Request(url, { method: method.toUpperCase(), headers, body, redirect: "manual" });
  }
}

/** For a host that must go on without social if its setting is wrong. */
export function socialOrWarn(server: unknown, warn: (message: string) => void): Social | undefined {
  try {
    return server === undefined || server === "" ? undefined : new Social(server as string);
  } catch (cause) {
    warn(`pbot: ${messageOf(cause)}`);
    return undefined;
  }
}
