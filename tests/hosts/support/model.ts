// A chat-completions server on loopback. A test answers each request by hand.

import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { until } from "./scratch.ts";

interface Body {
  messages: { role: string; content: string | { text?: string }[] | null; reasoning_content?: string }[];
  tools?: { function: { name: string } }[];
}

const USAGE = { prompt_tokens: 100, completion_tokens: 10, prompt_tokens_details: { cached_tokens: 40 } };

let lastCallId = 0;

export class Request {
  readonly body: Body;
  readonly authorization: string | undefined;
  readonly texts: string[];
  readonly #response: ServerResponse;

  constructor(body: Body, response: ServerResponse) {
    this.body = body;
    this.#response = response;
    this.authorization = response.req.headers.authorization;
    this.texts = body.messages.map(({ content }) =>
      Array.isArray(content) ? content.map(({ text }) => text).join("\n") : (content ?? ""),
    );
  }

  get isCoordinator(): boolean {
    return this.transcript.includes("You are the coordinator of a pbot workspace");
  }

  get transcript(): string {
    return this.texts.join("\n");
  }

  get lastResult(): string {
    return this.texts[this.body.messages.findLastIndex(({ role }) => role === "tool")] ?? "";
  }

  get tools(): string[] {
    return this.body.tools?.map((tool) => tool.function.name) ?? [];
  }

  count(words: string): number {
    return this.transcript.split(words).length - 1;
  }

  say(content: string, finish = "stop"): this {
    return this.#answer({ content }, finish);
  }

  call(name: string, input: object, reasoning_content?: string): this {
    const called = { name, arguments: JSON.stringify(input) };
    const tool_calls = [{ index: 0, id: `call_${++lastCallId}`, type: "function", function: called }];
    return this.#answer({ reasoning_content, tool_calls }, "tool_calls");
  }

  refuse(status: number, message: string): void {
    this.#response.writeHead(status, { "content-type": "application/json" });
    this.#response.end(JSON.stringify({ error: { message } }));
  }

  async abandoned(): Promise<void> {
    await until("the request is abandoned", () => this.#response.destroyed);
  }

  #answer(fields: object, finish_reason: string): this {
    const message = { role: "assistant", ...fields };
    const events = [
      { choices: [{ index: 0, delta: message }] },
      { choices: [{ index: 0, delta: {}, finish_reason }], usage: USAGE },
    ];
    const streamed = `${events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("")}data: [DONE]\n\n`;
    this.#response.writeHead(200, { "content-type": "text/event-stream" });
    this.#response.end(streamed);
    return this;
  }
}

export class ModelServer {
  /** The requests that no test has taken. */
  readonly waiting: Request[] = [];
  readonly #server = createServer(async (request, response) => {
    const body = await json(request).catch(() => undefined);
    if (body) this.waiting.push(new Request(body as Body, response));
  });

  static async start(): Promise<ModelServer> {
    const model = new ModelServer();
    await once(model.#server.listen(0, "127.0.0.1"), "listening");
    return model;
  }

  get baseUrl(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}/v1`;
  }

  coordinator(): Promise<Request> {
    return this.#next("the coordinator", ({ isCoordinator }) => isCoordinator);
  }

  specialist(): Promise<Request> {
    return this.#next("a specialist", ({ isCoordinator }) => !isCoordinator);
  }

  async #next(who: string, wanted: (request: Request) => boolean): Promise<Request> {
    const request = await until(`${who} calls the model`, () => this.waiting.find(wanted));
    this.waiting.splice(this.waiting.indexOf(request), 1);
    return request;
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }
}
