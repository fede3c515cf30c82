// A chat-completions server on loopback. A test answers each request by hand.

import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { until } from "./scratch.ts";

interface Body {
  model: string;
  messages: {
    role: string;
    content: string | { text?: string }[] | null;
    reasoning_content?: string;
    tool_calls?: { id: string }[];
    tool_call_id?: string;
  }[];
  tools?: { function: { name: string } }[];
}

export const SUMMARY = "In brief, medlars.";

const USAGE = { prompt_tokens: 100, completion_tokens: 10, prompt_tokens_details: { cached_tokens: 40 } };

let lastCallId = 0;

function toolCall([name, input]: [string, object], index: number): object {
  return { index, id: `call_${++lastCallId}`, type: "function", function: { name, arguments: JSON.stringify(input) } };
}

export class Request {
  readonly body: Body;
  readonly authorization: string | undefined;
  readonly texts: string[];
  readonly #response: ServerResponse;
  #usage = USAGE;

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

  /** Streams part of an answer. `say` ends it. */
  begin(content: string): this {
    this.#send([{ choices: [{ index: 0, delta: { role: "assistant", content } }] }]);
    return this;
  }

  say(content: string, finish = "stop"): this {
    return this.#answer({ content }, finish);
  }

  call(name: string, input: object, reasoning_content?: string): this {
    return this.#answer({ reasoning_content, tool_calls: [toolCall([name, input], 0)] }, "tool_calls");
  }

  calls(...calls: [name: string, input: object][]): this {
    return this.#answer({ tool_calls: calls.map(toolCall) }, "tool_calls");
  }

  /** Has the answer report this many tokens of input. */
  using(prompt_tokens: number): this {
    this.#usage = { ...USAGE, prompt_tokens };
    return this;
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
      { choices: [{ index: 0, delta: {}, finish_reason }], usage: this.#usage },
    ];
    this.#send(events);
    this.#response.end("data: [DONE]\n\n");
    return this;
  }

  #send(events: object[]): void {
    if (!this.#response.headersSent) this.#response.writeHead(200, { "content-type": "text/event-stream" });
    this.#response.write(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""));
  }
}

export class ModelServer {
  /** The requests that no test has taken. */
  readonly waiting: Request[] = [];
  readonly #server = createServer(async (request, response) => {
    const body = await json(request).catch(() => undefined);
    if (!body) return;
    const asked = new Request(body as Body, response);
    // These come whenever a session has had enough turns.
    if (asked.texts[0]?.startsWith("You write summaries")) asked.say(SUMMARY);
    else this.waiting.push(asked);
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
