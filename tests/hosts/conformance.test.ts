// Runs the scenarios in tests/conformance on the Node host. docs/host-authors.md gives their format.

import assert from "node:assert/strict";
import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Engine, type Model, ModelError, PbotError, type wit } from "../../host-harness/node/lib/index.js";
import { PROJECT, Scratch, until } from "./support/scratch.ts";

type Json = string | number | boolean | null | undefined | Json[] | { [name: string]: Json };

type Step = Record<"call" | "model" | "write" | "text" | "link" | "to" | "file", string> &
  Partial<Record<"session" | "callId" | "say" | "tool", string>> & {
    as?: "coordinator";
    maxCalls?: number;
    input: object;
    arguments?: object;
    save?: Record<string, string>;
    expect?: Json;
  };

interface Asked {
  request: wit.model.Request;
  signal: AbortSignal;
  answer: PromiseWithResolvers<wit.model.Reply>;
}

const isObject = (value: Json): value is Record<string, Json> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

function fits(actual: Json, expected: Json): boolean {
  if (Array.isArray(expected)) {
    return (
      Array.isArray(actual) && actual.length === expected.length && actual.every((item, at) => fits(item, expected[at]))
    );
  }
  if (!isObject(expected)) return (actual ?? null) === expected;
  return Object.entries(expected).every(([name, wanted]) => {
    if (!name.startsWith("$")) return isObject(actual) && fits(actual[name], wanted);
    return typeof actual === "string" && actual.includes(wanted as string) === (name === "$contains");
  });
}

class Stage {
  readonly scratch = new Scratch();
  readonly requests: Asked[] = [];
  readonly #held: AbortSignal[] = [];
  readonly #saved = new Map<unknown, Json>();
  engine!: Engine;

  async start(): Promise<void> {
    const model: Model = {
      describe: () => ({ contextWindow: 200_000, listed: true, scripted: false }),
      complete: (request, signal) => {
        const answer = Promise.withResolvers<wit.model.Reply>();
        this.requests.push({ request, signal, answer });
        return answer.promise;
      },
    };
    process.env.XDG_DATA_HOME = this.scratch.home;
    this.engine = await Engine.open({ root: this.scratch.root, model, skillFolders: [] });
  }

  fill(step: Step): Step {
    return JSON.parse(JSON.stringify(step), (_, value) => this.#saved.get(value) ?? value);
  }

  /** Returns what the step's `expect` is matched against. */
  async run(step: Step): Promise<Json> {
    const path = (name: string) => join(this.scratch.root, name);
    const [kind] = Object.keys(step);
    if (kind === "call") return this.#call(step);
    if (kind === "model") return this.#answer(step);
    if (kind === "file") return fs.existsSync(path(step.file)) ? fs.readFileSync(path(step.file), "utf8") : null;
    if (kind === "write") this.scratch.write(step.write, step.text);
    else if (kind === "link") fs.symlinkSync(step.to, path(step.link));
    else if (kind === "abandoned")
      await until("the request is abandoned", () => this.#held[0]?.aborted && this.#held.shift());
    else {
      assert.equal(kind, "restart");
      this.engine.close();
      await this.start();
    }
    return null;
  }

  async #call({ call, input, session = "main", as, callId, maxCalls, save = {}, expect }: Step): Promise<Json> {
    const caller = { session, role: as ?? "human", callId, maxCalls, model: { provider: "test", model: "m" } } as const;
    try {
      const result = JSON.parse((await this.engine.call(caller, call, input)).json);
      for (const [name, pointer] of Object.entries(save)) {
        this.#saved.set(
          name,
          pointer
            .split("/")
            .slice(1)
            .reduce((value, field) => value[field], result),
        );
      }
      return result;
    } catch (error) {
      if (!(error instanceof PbotError && isObject(expect) && expect.refused)) throw error;
      return { refused: error.code, message: error.message };
    }
  }

  async #answer(step: Step): Promise<Json> {
    const { request, signal, answer } = await until("the model is called", () => this.requests.shift());
    const parts: wit.model.Part[] = step.say ? [{ tag: "text", val: step.say }] : [];
    if (step.tool) {
      parts.push({ tag: "tool-call", val: { id: "call", name: step.tool, arguments: JSON.stringify(step.arguments) } });
    }
    const tokens = { uncachedInput: 60n, cacheRead: 40n, cacheWrite: 0n, output: 10n };
    if (step.model === "hold") this.#held.push(signal);
    else if (step.model === "reject") answer.reject(new ModelError("rejected", "the scenario rejects this"));
    else answer.resolve({ parts, stop: { tag: "finished" }, tokens });
    const words = ({ tag, val }: wit.model.Part) => (tag === "text" ? val : tag === "tool-result" ? val.text : "");
    const messages = request.messages.map((message) => message.parts.map(words).join(""));
    return { system: request.system, last: messages.at(-1), transcript: messages.join("\n") };
  }
}

for (const file of fs.globSync(join(PROJECT, "tests/conformance/*.json"))) {
  for (const { name, steps } of JSON.parse(fs.readFileSync(file, "utf8"))) {
    test(name, async (t) => {
      const stage = new Stage();
      await stage.start();
      t.after(() => {
        stage.engine.close();
        stage.scratch.remove();
      });
      for (const written of steps) {
        const step = stage.fill(written);
        const actual = await stage.run(step);
        assert(
          !("expect" in step) || fits(actual, step.expect),
          `${JSON.stringify(step)}\ngot ${JSON.stringify(actual)}`,
        );
      }
      assert.equal(stage.requests.length, 0, "a model request was not expected");
    });
  }
}
