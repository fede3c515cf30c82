// The real dsh's web profile, over the API that its page uses.

import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { renameSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { type Dialog, type Harness, KEY, MODEL } from "./harness.ts";
import { FakePython } from "./python.ts";
import { addressOf, end, PROJECT, run, Scratch, TARBALL, until } from "./scratch.ts";

export const DSH = join(PROJECT, "tests/hosts/node_modules/.bin/dsh");

/** These would leave the machine, or call the model for a title. */
const DISABLED = ["web-search-deepseek", "tool-web", "session-telemetry-otel", "session-title-llm"];

interface Frame {
  rpcId: string;
  payload: { type: string; approvalId: string; reason: string; questions: [{ id: string; question: string }] };
}

export class Dsh implements Harness {
  readonly scratch = new Scratch();
  readonly python = new FakePython(this.scratch);
  readonly pathField = "file_path";
  readonly #folder = join(this.scratch.home, "dsh");
  readonly #patch = join(this.#folder, "cordis.patch.yml");
  readonly options = {
    cwd: this.scratch.root,
    env: {
      ...this.scratch.env,
      DSH_HOME: this.#folder,
      DSH_TELEMETRY_DISABLED: "1",
      // Not every file system tells a watcher of changes.
      CHOKIDAR_USEPOLLING: "1",
      MOCK_KEY: KEY,
      DEEPSEEK_BASE_URL: "",
    },
  };
  child: ChildProcess | undefined;
  #url = "";
  #sessionId = "";
  #frames: Frame[] = [];

  get url(): string {
    return this.#url;
  }

  configure(baseURL: string): void {
    this.options.env.DEEPSEEK_BASE_URL = baseURL;
    const models = [MODEL, { ...MODEL, id: "m2" }];
    this.scratch.write(join(this.#folder, "settings.yaml"), {
      "agent-default-model": { provider: "mock", model: "m" },
      "llm-pi-ai": { providers: { mock: { api: "openai-completions", baseURL, apiKeyEnv: "MOCK_KEY", models } } },
    });
    this.patch();
  }

  /** Writes the user's own patch, which a running dsh follows, and so must never find half written. */
  patch(...rows: object[]): void {
    const draft = join(this.scratch.base, "patch");
    this.scratch.write(draft, [...DISABLED.map((id) => ({ id, disabled: true })), ...rows]);
    renameSync(draft, this.#patch);
  }

  /** Patches a running dsh. Its watcher may drop a change, so the file is touched until `hasTaken`. */
  async repatch(rows: object[], hasTaken: () => Promise<boolean>): Promise<void> {
    this.patch(...rows);
    await until("dsh takes the patch", () => {
      utimesSync(this.#patch, new Date(), new Date());
      return hasTaken();
    });
  }

  async install(baseUrl: string): Promise<void> {
    this.configure(baseUrl);
    await run(DSH, ["plugin", "--profile", "web", "add", TARBALL], this.options);
    this.patch({ id: "pbot", config: { python: false } });
  }

  async start(): Promise<void> {
    const child = spawn(DSH, ["web", "--port", "0", "--no-open"], {
      ...this.options,
      stdio: ["ignore", "pipe", "inherit"],
    });
    this.child = child;
    this.#url = await addressOf("dsh", child);
    const events = new WebSocket(`${this.#url.replace("http", "ws")}/api/events.mux`);
    this.#frames = [];
    events.onmessage = ({ data }) => this.#frames.push(JSON.parse(data));
    await once(events, "open");
    if (!this.#sessionId) await this.newSession();
  }

  async newSession(): Promise<void> {
    const { workspace } = await this.#call("workspace.create", { path: this.scratch.root });
    this.#sessionId = (await this.#call("session.create", { workspaceId: workspace.workspaceId })).sessionId;
  }

  async command(line: string, images: object[] = []) {
    const args = { agentId: this.#sessionId, line: `/pbot ${line}`, images };
    const { kind, text = "dsh has no such command" } = (await this.#call("commands/execute", { args }))?.result ?? {};
    return { text, succeeded: kind === "success" };
  }

  async prompt(text: string, mode = "queue", images: object[] = []): Promise<void> {
    await this.#call("session.prompt", {
      sessionId: this.#sessionId,
      mode,
      content: [{ type: "text", text }, ...images],
    });
  }

  steer(text: string): Promise<void> {
    return this.prompt(text, "steer");
  }

  async abort(): Promise<void> {
    await this.#call("session.cancel", { sessionId: this.#sessionId });
  }

  async selectModel(model: string): Promise<void> {
    await this.#call("session.selectModel", { sessionId: this.#sessionId, provider: "mock", model });
  }

  async idle(): Promise<void> {
    const isRunning = ({ running }: { running: boolean }) => running;
    await until("dsh is idle", async () => !(await this.#call("session.list", {})).items.some(isRunning));
  }

  /** The session's log, as the page gets it. */
  async history(): Promise<{ type: string; data: object }[]> {
    const { events } = await this.#call("session.history", { sessionId: this.#sessionId });
    return events.map(({ event }: { event: object }) => event);
  }

  async dialog(): Promise<Dialog> {
    const { rpcId, payload } = await this.#take("question/requested");
    const [{ id, question }] = payload.questions;
    const answer = (custom: string) => this.#respond(rpcId, { answer: { answers: [{ id, selected: [], custom }] } });
    const choose = (label: string) => this.#respond(rpcId, { answer: { answers: [{ id, selected: [label] }] } });
    const dismiss = () =>
      this.#settle(rpcId, { ok: false, error: { code: "cancelled", message: "dismissed", details: {} } });
    return { text: question, answer, choose, dismiss };
  }

  async deny(): Promise<string> {
    const { rpcId, payload } = await this.#take("approval/requested");
    await this.#respond(rpcId, { approvalId: payload.approvalId, outcome: "rejected" });
    return payload.reason;
  }

  stop(signal: NodeJS.Signals): Promise<void> {
    return end(this.child, signal);
  }

  async #take(type: string): Promise<Frame> {
    const frame = await until(`dsh sends ${type}`, () => this.#frames.find(({ payload }) => payload.type === type));
    this.#frames.splice(this.#frames.indexOf(frame), 1);
    return frame;
  }

  async #post(path: string, body: object) {
    const request = { method: "POST", headers: { "content-type": "application/json", connection: "close" } };
    return (await fetch(`${this.#url}/api/${path}`, { ...request, body: JSON.stringify(body) })).json();
  }

  #respond(rpcId: string, fields: object): Promise<void> {
    return this.#settle(rpcId, { ok: true, value: { sessionId: this.#sessionId, ...fields } });
  }

  async #settle(rpcId: string, result: object): Promise<void> {
    const receipt = await this.#post("respond", { type: "client-response", rpcId, result });
    assert(receipt.accepted, JSON.stringify(receipt));
  }

  async #call(method: string, payload: object) {
    const { result } = await this.#post(method, { type: "client-request", rpcId: randomUUID(), method, payload });
    assert(result.ok, JSON.stringify(result));
    return result.value;
  }
}
