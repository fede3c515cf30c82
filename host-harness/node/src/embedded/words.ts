// What follows `/pbot`: a command with one JSON object, or with words and flags made from the catalog.

import { parseArgs } from "node:util";
import { type Action, type Command, catalog, type Field } from "../catalog.ts";
import { messageOf, PbotError } from "../errors.ts";

const SHORTHANDS: Record<string, string> = { "": "status", agents: "agent list", teams: "team list" };
/** These drive a coordinator, which here is the host's own, or a conversation that the host keeps. */
const FOR_HOSTS = ["session", "inbox", "relay"];
const WORD = /(?:"(?:\\.|[^"\\])*"|'[^']*'|[^\s"'])(?:"(?:\\.|[^"\\])*"|[^\s"])*|["']/gs;

export const commands = catalog.commands.filter(({ name, tool }) => !FOR_HOSTS.includes(name) && tool?.name !== name);

export interface Line {
  name: string;
  input: object | string;
  asJson: boolean;
}

function usage(message: string): never {
  throw new PbotError("USAGE", message);
}

const flagOf = (field: Field): string => field.name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);

const singular = (field: Field): string => flagOf(field).replace(/s$/, "");

function synopsis(command: Command, action: Action): string {
  const fields = action.fields.map((field) => {
    const form = field.positional ? flagOf(field).toUpperCase() : `--${flagOf(field)}`;
    return field.required ? form : `[${form}]`;
  });
  return ["/pbot", command.name, action.name, ...fields].filter(Boolean).join(" ");
}

/** The answer to `/pbot help` or `/pbot help COMMAND`, if that is what the line is. */
export function help(line: string): string | undefined {
  const [first, topic] = line.trim().split(/\s+/);
  if (first !== "help" && first !== "--help") return undefined;
  const command = commands.find(({ name }) => name === topic);
  if (!command) return commands.map(({ name, summary }) => `/pbot ${name}: ${summary}`).join("\n");
  const lines = command.actions.map((action) => `${synopsis(command, action)}\n  ${action.summary || command.summary}`);
  if (command.examples.length > 0) lines.push("\nExamples:", ...command.examples.map((words) => `  /pbot ${words}`));
  return lines.join("\n");
}

/** As in a shell, except that an apostrophe inside a word is only an apostrophe. */
function split(text: string): string[] {
  return (text.match(WORD) ?? []).map((word) => {
    if (word === '"' || word === "'") usage(`a quotation that begins with ${word} is never closed`);
    if (/^'[^']*'$/.test(word)) return word.slice(1, -1);
    return word.replace(/"((?:\\.|[^"\\])*)"/gs, (_, inside: string) => inside.replace(/\\(["\\])/g, "$1"));
  });
}

export function readJson(what: string, text: string) {
  try {
    return JSON.parse(text);
  } catch (cause) {
    return usage(`${what} must be one JSON object: ${messageOf(cause)}`);
  }
}

/** In a list, an object is written as its fields' values joined by `=`. The engine does all the validating. */
function typed(field: Field, words: string[]): unknown {
  const { schema } = field;
  const [word = ""] = words;
  if (schema.type === "integer") return /^-?\d{1,15}$/.test(word) ? Number(word) : word;
  if (schema.type === "object") return readJson(flagOf(field), word);
  if (schema.type !== "array") return word;
  const names = Object.keys(schema.items?.properties ?? {});
  if (names.length === 0) return words;
  return words.map((item) => {
    const values = item.split("=");
    values.push(values.splice(names.length - 1).join("="));
    return Object.fromEntries(names.map((name, index) => [name, values[index]]));
  });
}

function fromWords(command: Command, words: string[]): Line {
  if (command.defaultAction && (words[0] ?? "-").startsWith("-")) words.unshift(command.defaultAction);
  const action = command.actions.find(({ name }) => name === "" || name === words[0]);
  if (!action) {
    usage(`${command.name} takes an action (${command.actions.map(({ name }) => name).join(", ")}) or one JSON object`);
  }
  const refuse = (cause: string): never => usage(`${cause}\nUsage: ${synopsis(command, action)}`);
  const options: Record<string, { type: "boolean" | "string"; multiple: boolean }> = {};
  for (const field of action.fields) {
    const { type } = field.schema;
    options[flagOf(field)] = { type: type === "boolean" ? "boolean" : "string", multiple: type === "array" };
    if (type === "array") options[singular(field)] ??= { type: "string", multiple: true };
  }
  options.json = { type: "boolean", multiple: false };
  let parsed: { values: Record<string, unknown>; positionals: string[] };
  try {
    parsed = parseArgs({ args: words.slice(action.name ? 1 : 0), options, allowPositionals: true });
  } catch (cause) {
    return refuse(messageOf(cause));
  }
  const { values, positionals } = parsed;
  const input: Record<string, unknown> = action.name ? { action: action.name } : {};
  for (const field of action.fields) {
    const room = field.positional ? (field.schema.type === "array" ? Infinity : 1) : 0;
    const flags = new Set(field.schema.type === "array" ? [flagOf(field), singular(field)] : [flagOf(field)]);
    const flagged = [...flags].flatMap((flag) => values[flag] ?? []) as string[];
    const given = flagged.length > 0 ? flagged : positionals.splice(0, room);
    if (given.length > 0) input[field.name] = field.schema.type === "boolean" || typed(field, given);
  }
  if (positionals.length > 0) refuse(`${JSON.stringify(positionals[0])} is one word too many; put text in quotes`);
  return { name: command.name, input, asJson: values.json === true };
}

export function parse(typedLine: string): Line {
  const line = typedLine.trim();
  const whole = Object.hasOwn(SHORTHANDS, line) ? (SHORTHANDS[line] as string) : line;
  const [name = ""] = whole.split(/[\s{]/, 1);
  const rest = whole.slice(name.length).trim();
  const command = commands.find((command) => command.name === name);
  if (!command)
    usage(`unknown command ${JSON.stringify(name)}; there are ${commands.map(({ name }) => name).join(", ")}`);
  return rest.startsWith("{") ? { name, input: rest, asJson: true } : fromWords(command, split(rest));
}
