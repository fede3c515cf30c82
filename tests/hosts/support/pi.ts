// The real pi, over its RPC mode.

import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { delimiter, dirname, join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { type Dialog, type Harness, KEY, MODEL } from "./harness.ts";
import { FakePython } from "./python.ts";
import { end, PROJECT, run, Scratch, TARBALL, until } from "./scratch.ts";

export const PI = join(PROJECT, "host-harness/node/node_modules/.bin/pi");

interface Line {
  id?: string;
  type: string;
  method?: string;
  title?: string;
  message?: string;
  notifyType?: string;
  success?: boolean;
  data: { isStreaming: boolean; sessionFile: string };
}

export class Pi implements Harness {
  readonly scratch = new Scratch();
  readonly python = new FakePython(this.scratch);
  readonly pathField = "path";
  readonly #folder = join(this.scratch.home, "pi");
  readonly options = {
    cwd: this.scratch.root,
    env: { ...this.scratch.env, PI_OFFLINE: "1", PI_TELEMETRY: "0", PI_CODING_AGENT_DIR: this.#folder },
  };
  #child: ChildProcess | undefined;
  #lines: Line[] = [];
  #sessionFile: string | undefined;

  configure(baseUrl: string): void {
    const mock = { baseUrl, api: "openai-completions", apiKey: KEY, models: [MODEL] };
    this.scratch.write(join(this.#folder, "models.json"), { providers: { mock } });
    const settings = { defaultProvider: "mock", defaultModel: "m", cacheWarming: "off" };
    this.scratch.write(join(this.#folder, "settings.json"), settings);
  }

  async install(baseUrl: string): Promise<void> {
    this.configure(baseUrl);
    await run(PI, ["install", `npm:pbot@file:${TARBALL}`], this.options);
  }

  async start(...flags: string[]): Promise<void> {
    const session = this.#sessionFile ? ["--session", this.#sessionFile] : [];
    this.#child = spawn(PI, ["--mode", "rpc", ...session, ...flags], {
      ...this.options,
      stdio: ["pipe", "pipe", "inherit"],
    });
    this.#lines = [];
    let rest = "";
    this.#child.stdout?.setEncoding("utf8").on("data", (piece) => {
      const lines = (rest + piece).split("\n");
      rest = lines.pop() as string;
      this.#lines.push(...lines.map((line) => JSON.parse(line)));
    });
    await this.idle();
  }

  /** Starts pi's terminal interface, and gives a way to type at it and read its screen. */
  async startTerminal() {
    // Node has no pseudo-terminal of its own.
    const relay = "import pty, sys; pty.spawn(sys.argv[1:])";
    const env = { ...this.options.env, PATH: `${dirname(process.execPath)}${delimiter}${process.env.PATH}` };
    const child = spawn("python3", ["-c", relay, PI], { ...this.options, env, stdio: ["pipe", "pipe", "inherit"] });
    this.#child = child;
    let written = "";
    child.stdout.setEncoding("utf8").on("data", (piece) => {
      written += piece;
    });
    return {
      press(keys: string): void {
        written = "";
        child.stdin.write(keys);
      },
      exited: () => until("pi exits", () => child.exitCode !== null),
      shows: (text: string) => until(`pi shows ${text}`, () => stripVTControlCharacters(written).includes(text)),
    };
  }

  async newSession(): Promise<void> {
    await this.#ask({ type: "new_session" });
    await this.idle();
  }

  async command(line: string) {
    await this.prompt(`/pbot ${line}`);
    const { message = "", notifyType } = await this.#take("pi answers", ({ method }) => method === "notify");
    return { text: message, succeeded: notifyType === "info" };
  }

  async prompt(message: string): Promise<void> {
    await this.#ask({ type: "prompt", message });
  }

  async steer(message: string): Promise<void> {
    await this.#ask({ type: "steer", message });
  }

  async abort(): Promise<void> {
    await this.#ask({ type: "abort" });
  }

  async idle(): Promise<void> {
    await until("pi is idle", async () => {
      const { data } = await this.#ask({ type: "get_state" });
      this.#sessionFile = data.sessionFile;
      return !data.isStreaming;
    });
  }

  async dialog(): Promise<Dialog> {
    const { id, title = "" } = await this.#take("pi asks", ({ method }) =>
      ["select", "input", "editor"].includes(method ?? ""),
    );
    const respond = async (fields: object) => this.#send({ type: "extension_ui_response", id, ...fields });
    return { text: title, answer: (value) => respond({ value }), dismiss: () => respond({ cancelled: true }) };
  }

  async deny(): Promise<string> {
    const { id, message = "" } = await this.#take("pi asks", ({ method }) => method === "confirm");
    this.#send({ type: "extension_ui_response", id, confirmed: false });
    return message;
  }

  async stop(signal: NodeJS.Signals): Promise<void> {
    await end(this.#child, signal);
    const faults = this.#lines.filter(({ type, notifyType }) => type === "extension_error" || notifyType === "warning");
    assert.deepEqual(faults, []);
  }

  #send(line: object): void {
    this.#child?.stdin?.write(`${JSON.stringify(line)}\n`);
  }

  async #take(what: string, wanted: (line: Line) => boolean): Promise<Line> {
    const line = await until(what, () => this.#lines.find(wanted));
    this.#lines.splice(this.#lines.indexOf(line), 1);
    return line;
  }

  async #ask(request: object): Promise<Line> {
    const id = randomUUID();
    this.#send({ id, ...request });
    const response = await this.#take(`pi responds to ${JSON.stringify(request)}`, (line) => line.id === id);
    assert(response.success, JSON.stringify(response));
    return response;
  }
}
