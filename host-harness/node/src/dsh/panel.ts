// The management page inside dsh: the same files and the same two routes as `pbot web`, under /pbot/KEY/.
// A key stands for one session, and only a `/pbot` in that session gives it out.

import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import type { IncomingMessage, ServerResponse } from "node:http";
import { extname } from "node:path";
import { readBody } from "../body.ts";
import { withUploads } from "../embedded/attachments.ts";
import type { Coordinator } from "../embedded/coordinator.ts";
import type { Change } from "../engine.ts";
import { messageOf, PbotError } from "../errors.ts";

export const PANEL_PATH = "/pbot";

const MAX_BODY_BYTES = 48 << 20;
/** A viewer this far behind is cut off, and reads afresh when it reconnects. */
const MAX_UNSENT_BYTES = 8 << 20;
const HEARTBEAT_MS = 4000;
const BATCH_MS = 40;
const LOOPBACK = ["localhost", "127.0.0.1", "[::1]"];
const STATUS: Record<string, number> = { UNAUTHORIZED: 401, FORBIDDEN: 403, NOT_FOUND: 404, TOO_LARGE: 413 };
const TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".svg": "image/svg+xml",
};

const built = (name: string) => readFileSync(new URL(`../../component/page/${name}`, import.meta.url), "utf8");

function checkHost({ headers: { host = "" } }: IncomingMessage, trustedHosts: readonly string[]): void {
  const name = URL.parse(`http://${host}`)?.hostname ?? "";
  const isTrusted = (entry: string) => [name, host.toLowerCase()].includes(entry.toLowerCase());
  if (![...LOOPBACK, ...trustedHosts].some(isTrusted)) throw new PbotError("FORBIDDEN", "this Host is not trusted");
}

function checkOrigin({ headers: { host, origin, "sec-fetch-site": site = "none" } }: IncomingMessage): void {
  if ((origin !== undefined && URL.parse(origin)?.host !== host) || !["same-origin", "none"].includes(site)) {
    throw new PbotError("FORBIDDEN", "this request comes from another Origin");
  }
}

const tooLarge = () => new PbotError("TOO_LARGE", `a call may be at most ${MAX_BODY_BYTES >> 20} MiB`);

async function call(coordinator: Coordinator, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const body = await readBody(request.iterator({ destroyOnReturn: false }), MAX_BODY_BYTES, tooLarge);
  const { command, input = {}, uploads = [] } = JSON.parse(body);
  const { json, succeeded } = await withUploads(input, uploads, (input) => coordinator.call(command, input));
  response.writeHead(200, { "content-type": "application/json" }).end(`{"result":${json},"succeeded":${succeeded}}`);
}

export class Panel {
  readonly #keys = new Map<Coordinator, string>();
  readonly #feeds = new Map<ServerResponse, Coordinator>();
  #policy: string | undefined;

  /** Where this session's page is. */
  address(coordinator: Coordinator): string {
    const key = this.#keys.get(coordinator) ?? randomBytes(24).toString("hex");
    this.#keys.set(coordinator, key);
    return `${PANEL_PATH}/${key}/`;
  }

  /** Streamed text, for every open page. */
  readonly deltas = new Set<(change: Change) => void>();

  /** Ends one session's pages, or all. */
  close(only?: Coordinator): void {
    for (const [feed, coordinator] of this.#feeds) if (!only || coordinator === only) feed.destroy();
    if (only) this.#keys.delete(only);
    else this.#keys.clear();
  }

  /** Never rejects. */
  async handle(request: IncomingMessage, response: ServerResponse, trustedHosts: readonly string[]): Promise<void> {
    try {
      this.#policy ??= `${built("policy.txt").trim()}; frame-ancestors 'self'`;
      response.setHeaders(
        new Headers({
          "content-security-policy": this.#policy,
          "cache-control": "no-store",
          "referrer-policy": "same-origin",
          "x-content-type-options": "nosniff",
        }),
      );
      checkHost(request, trustedHosts);
      checkOrigin(request);
      await this.#route(request, response);
    } catch (cause) {
      const code = cause instanceof PbotError ? cause.code : "INVALID_INPUT";
      if (!response.headersSent) response.writeHead(STATUS[code] ?? 400, { "content-type": "application/json" });
      response.end(JSON.stringify({ error: { code, message: messageOf(cause) } }));
    }
  }

  async #route(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [, key, path = ""] = /^\/pbot\/(\w+)\/([^?]*)/.exec(request.url ?? "") ?? [];
    const name = path || "index.html";
    if (/^(index\.html|app\.js|app\.css|icon\.svg)$/.test(name)) {
      response.writeHead(200, { "content-type": TYPES[extname(name)] }).end(built(name));
      return;
    }
    const [coordinator] = this.#keys.entries().find(([, known]) => known === key) ?? [];
    if (!coordinator) throw new PbotError("UNAUTHORIZED", "this address has lapsed; enter /pbot in dsh again");
    if (path === "api/call" && request.method === "POST") return call(coordinator, request, response);
    if (path === "api/events") return this.#feed(coordinator, response);
    throw new PbotError("NOT_FOUND", "nothing is here");
  }

  #feed(coordinator: Coordinator, response: ServerResponse): void {
    const batch: Change[] = [];
    const flush = () => {
      if (response.writableLength > MAX_UNSENT_BYTES) response.destroy();
      if (!response.destroyed) response.write(`data: ${JSON.stringify(batch.splice(0))}\n\n`);
    };
    const take = (change: Change) => batch.push(change) === 1 && setTimeout(flush, BATCH_MS);
    const heartbeat = setInterval(flush, HEARTBEAT_MS);
    const sources = [coordinator.workspace.listeners, this.deltas];
    for (const source of sources) source.add(take);
    this.#feeds.set(response, coordinator);
    response.on("close", () => {
      clearInterval(heartbeat);
      for (const source of sources) source.delete(take);
      this.#feeds.delete(response);
    });
    response.writeHead(200, { "content-type": "text/event-stream", "x-accel-buffering": "no" });
    flush();
  }
}
