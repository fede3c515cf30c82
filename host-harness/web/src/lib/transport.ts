// Calling the engine's commands.

import { changed } from "./feed.ts";
import { words } from "./words.ts";

const t = words({
  unreachable: ["pbot cannot be reached.", "无法连接 pbot。"],
  unknown: [
    "No answer came, so this may or may not have been done. Trying it again will not do it twice.",
    "没有收到回复，操作可能已完成，也可能未完成。再试一次不会重复执行。",
  ],
  tooLarge: ["Files may total at most 32 MiB.", "文件总大小不能超过 32 MiB。"],
});

const MAX_UPLOAD_BYTES = 32 << 20;
const MAX_READ_MS = 30_000;
const UNANSWERED = ["UNREACHABLE", "OWNER_GONE"];

class Refusal extends Error {
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

/** Fields whose value is a `File`, or a list of them, are uploaded. */
export type Input = Record<string, unknown>;

function base64(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve((reader.result as string).split(";base64,")[1] ?? "");
    reader.onerror = () => reject(new Refusal("INVALID_INPUT", `${file.name}: ${reader.error?.message}`));
    reader.readAsDataURL(file);
  });
}

async function encode(command: string, given: Input): Promise<object> {
  const input = { ...given };
  const files: [string, File][] = [];
  for (const [field, value] of Object.entries(given)) {
    const own = [value].flat().filter((item) => item instanceof File);
    files.push(...own.map((file): [string, File] => [field, file]));
    if (own.length > 0) input[field] = Array.isArray(value) ? [] : undefined;
  }
  if (files.reduce((sum, [, file]) => sum + file.size, 0) > MAX_UPLOAD_BYTES)
    throw new Refusal("TOO_LARGE", t.tooLarge);
  const uploads = files.map(async ([field, file]) => ({ field, name: file.name, base64: await base64(file) }));
  return { command, input, uploads: await Promise.all(uploads) };
}

async function post<T>(route: string, body: object, signal?: AbortSignal): Promise<T> {
  const request = { method: "POST", headers: { "content-type": "application/json" }, signal };
  const { result, error } = await fetch(`api/${route}`, { ...request, body: JSON.stringify(body) })
    .then((response) => response.json())
    .catch(() => ({ error: { code: "UNREACHABLE", message: t.unreachable } }));
  if (error) throw new Refusal(error.code, error.message);
  return result;
}

/** For a command that changes nothing. */
export async function read<T>(command: string, input: Input = {}): Promise<T> {
  return post("call", await encode(command, input), AbortSignal.timeout(MAX_READ_MS));
}

/** The last write, if its answer never came. */
let unanswered: { call: string; requestKey: string } | undefined;

/** For a command that changes something. Repeating one whose answer was lost does nothing twice. */
export async function write<T>(command: string, input: Input = {}): Promise<T> {
  const body = (await encode(command, input)) as { input: Input };
  const call = JSON.stringify(body);
  const repeated = unanswered?.call === call ? unanswered.requestKey : undefined;
  const requestKey = repeated ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  unanswered = undefined;
  try {
    return await post("call", { ...body, input: { ...body.input, requestKey } });
  } catch (cause) {
    const isLost = cause instanceof Refusal && UNANSWERED.includes(cause.code);
    if (isLost || repeated) unanswered = { call, requestKey };
    throw isLost ? new Refusal(cause.code, t.unknown) : cause;
  } finally {
    changed();
  }
}

/** The host's own doing, since the engine may never choose where its requests go. */
export const chooseSocialServer = (url: string): Promise<unknown> => post("social-server", { url }).finally(changed);

export const download = (name: string, content: object): void =>
  downloadBytes(name, JSON.stringify(content, undefined, 2));

/** With no type that a browser would show, since a friend may have made it. */
export function downloadBytes(name: string, content: BlobPart): void {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
