// dsh's shell, web and MCP tools, lent to specialists. Each call runs as its main session's, in that one's sandbox.

import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import type { Tools } from "../capabilities.ts";
import { withPython } from "../python/shared.ts";
import type { model, tools } from "../wit.ts";
import type { Agent, Context, ToolSchema } from "./api.ts";
import { contentOf } from "./content.ts";

const SHELLS = ["bash", "pwsh"];
const OTHERS = /^(web_search|web_fetch|mcp__.+)$/;
/** A background job would report to the main session, and leaving the sandbox needs a turn of that session. */
const WITHHELD = ["run_in_background", "sandbox_permissions", "justification"];

/** A shell without `workdir` is a persistent one, whose state belongs to the main session. */
function isLent({ name, parameters }: ToolSchema): boolean {
  return SHELLS.includes(name) ? parameters.properties?.workdir !== undefined : OTHERS.test(name);
}

function lentPart<T>(name: string, fields: Record<string, T>): Record<string, T> {
  const isWithheld = (field: string) => SHELLS.includes(name) && WITHHELD.includes(field);
  return Object.fromEntries(Object.entries(fields).filter(([field]) => !isWithheld(field)));
}

function toSpec({ name, description, parameters }: ToolSchema): model.ToolSpec {
  const properties = lentPart(name, parameters.properties ?? {});
  const limits = SHELLS.includes(name) ? ` As a specialist you cannot use ${WITHHELD.join(", ")}.` : "";
  return { name, description: description + limits, parameters: JSON.stringify({ ...parameters, properties }) };
}

export class DshTools implements Tools {
  readonly #ctx: Context;
  readonly #agents = new Map<string, Agent>();
  #specs: model.ToolSpec[] | undefined;

  constructor(ctx: Context) {
    this.#ctx = ctx;
    ctx.on("tools/change", () => {
      this.#specs = undefined;
    });
  }

  add(agent: Agent): void {
    this.#agents.set(agent.id, agent);
    this.#specs = undefined;
  }

  remove(agent: Agent): void {
    this.#agents.delete(agent.id);
  }

  list(): model.ToolSpec[] {
    if (!this.#specs) {
      const schemas = [...this.#agents.values()].flatMap((agent) => this.#ctx.tools.schemas(agent)).filter(isLent);
      const byName = new Map(schemas.map((schema) => [schema.name, schema]));
      this.#specs = [...byName.values()].map(toSpec).sort((a, b) => (a.name < b.name ? -1 : 1));
    }
    return this.#specs;
  }

  needsApproval(): undefined {}

  async run(call: tools.Call, signal: AbortSignal): Promise<tools.Output> {
    const { name } = call;
    const agent = this.#agents.get(call.session);
    if (!agent) throw new Error("your main session is not open in dsh, so its tools cannot be used");
    if (call.readOnly) throw new Error(`this work is read-only, and dsh's ${name} cannot be kept from changing things`);
    const input: Record<string, unknown> = lentPart(name, JSON.parse(call.arguments));
    if (SHELLS.includes(name)) input.workdir = resolve(call.cwd, (input.workdir as string | null) ?? "");
    if (name === "bash" && typeof input.command === "string") input.command = withPython(input.command);
    const result = await this.#ctx.tools.execute({ callId: randomUUID(), name, arguments: input, agent, signal });
    return { ...(await contentOf(this.#ctx, result.content)), failed: result.isError };
  }
}
