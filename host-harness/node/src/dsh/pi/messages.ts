// dsh's messages in the form that the engine takes, and back.

import type { model } from "../../wit.ts";
import type { Block, Context, Message } from "../api.ts";
import { contentOf } from "../content.ts";
import type { Relayed } from "./relay.ts";

/** dsh's own prompt goes on in these messages. pi has its own, and finds instruction files for itself. */
export function isPrompting({ source }: Message): boolean {
  return source.kind === "agent-instructions" || source.form === "snapshot" || source.form === "catalog";
}

export const isInput = ({ role, source }: Message): boolean => role === "user" && source.kind !== "tool";

export async function blocksOf(ctx: Context, text: string, images: model.Image[]): Promise<Block[]> {
  const blocks: Block[] = [{ type: "text", text }];
  for (const { mediaType, base64 } of images) {
    const saved = ctx.get("attachments")?.saveImage({ data: Buffer.from(base64, "base64"), mediaType });
    const attachment = await saved?.catch(() => undefined);
    blocks.push(attachment ? { type: "image", attachment } : { type: "text", text: "[dsh could not keep an image.]" });
  }
  return blocks;
}

export async function relayed(ctx: Context, message: Message): Promise<Relayed> {
  const [first] = message.content;
  if (first?.type === "tool-result") {
    return {
      role: "result",
      callId: first.toolCallId,
      failed: first.isError,
      ...(await contentOf(ctx, first.content)),
    };
  }
  const { text, images } = await contentOf(ctx, message.content);
  if (message.role !== "assistant") return { role: "user", text, images };
  const calls = message.content.flatMap((block) =>
    block.type === "tool-call" ? { id: block.id, name: block.name, arguments: block.arguments.toWellFormed() } : [],
  );
  return { role: "assistant", text, reasoning: "", calls, cut: false };
}
