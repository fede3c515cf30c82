// The engine's command catalog, as the build saved it.

import { readFileSync } from "node:fs";

export interface Field {
  name: string;
  required: boolean;
  positional: boolean;
  schema: { type?: string; items?: { properties?: Record<string, unknown> } };
}

export interface Action {
  /** Empty for a command's only action. */
  name: string;
  summary: string;
  access: string;
  fields: Field[];
}

export interface Command {
  name: string;
  summary: string;
  /** Lines as a person types them, from the command's name on. */
  examples: string[];
  actions: Action[];
  /** Taken when the input names none. */
  defaultAction?: string;
  /** Its form as a model's tool, if it has one. */
  tool?: { name: string; description: string; parameters: Record<string, unknown> };
}

export const catalog: { release: string; coordinatorRole: string; commands: Command[] } = JSON.parse(
  readFileSync(new URL("../component/catalog.json", import.meta.url), "utf8"),
);
