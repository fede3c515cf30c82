// The real `pbot web` on a scratch workspace, with a model that the test answers by hand.

import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { ModelServer, type Request } from "../../hosts/support/model.ts";
import { end, PBOT, Scratch, until } from "../../hosts/support/scratch.ts";

export class Site {
  readonly scratch = new Scratch("harbour");
  readonly model: ModelServer;
  /** As `pbot web` printed them. */
  url = "";
  address = "";
  token = "";
  opensBrowser = false;
  #child: ChildProcess | undefined;

  private constructor(model: ModelServer) {
    this.model = model;
    const settings = join(this.scratch.home, "settings.toml");
    const provider = `api = "openai-chat"\nbase_url = "${model.baseUrl}"\ncontext_window = 1000000`;
    this.scratch.write(settings, `model = "local/m"\n[providers.local]\n${provider}\n`);
    const opener = join(this.scratch.home, "bin/xdg-open");
    this.scratch.write(opener, '#!/bin/sh\nprintf %s "$1" > "$HOME/opened"\n');
    chmodSync(opener, 0o755);
    this.scratch.env.PATH = join(this.scratch.home, "bin") + delimiter + this.scratch.env.PATH;
    this.scratch.env.PBOT_CONFIG = settings;
    this.scratch.env.TMPDIR = join(this.scratch.base, "temporary");
    this.scratch.write(join(this.scratch.env.TMPDIR, "kept"), "");
  }

  /** The address that pbot gave the stand-in for the user's browser. */
  async opened(): Promise<string> {
    const file = join(this.scratch.home, "opened");
    return (await until("a browser is opened", () => existsSync(file) && readFileSync(file, "utf8"))) as string;
  }

  static async start(...flags: string[]): Promise<Site> {
    const site = new Site(await ModelServer.start());
    await site.serve(...flags);
    return site;
  }

  async serve(...flags: string[]): Promise<void> {
    const { root: cwd, env } = this.scratch;
    const words = ["--json", "web", "--port", "0", ...(this.opensBrowser ? [] : ["--no-open"]), ...flags];
    const child = spawn(PBOT, words, { cwd, env, stdio: ["ignore", "pipe", "inherit"] });
    this.#child = child;
    let output = "";
    child.stdout.on("data", (piece) => {
      output += piece;
    });
    await until("pbot web listens", () => output.endsWith("}\n") || assert.equal(child.exitCode, null, output));
    Object.assign(this, JSON.parse(output));
    assert(this.token, output);
  }

  /** A command's result, through the API as a script would get it. */
  async call(command: string, input: object = {}) {
    const request = { method: "POST", headers: { authorization: `Bearer ${this.token}`, connection: "close" } };
    const response = await fetch(`${this.address}api/call`, { ...request, body: JSON.stringify({ command, input }) });
    const { result, error } = await response.json();
    assert.equal(error, undefined);
    return result;
  }

  /** The next request whose conversation has these words. */
  async asked(words: string): Promise<Request> {
    const { waiting } = this.model;
    const request = await until(`the model is asked ${words}`, () =>
      waiting.find((one) => one.transcript.includes(words)),
    );
    waiting.splice(waiting.indexOf(request), 1);
    return request;
  }

  stopServing(): Promise<void> {
    return end(this.#child, "SIGTERM");
  }

  async close(): Promise<void> {
    await this.stopServing();
    await this.scratch.pbot("stop");
    this.model.close();
    this.scratch.remove();
  }
}
