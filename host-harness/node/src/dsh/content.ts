// The text and images in dsh's blocks.

import type { model } from "../wit.ts";
import type { Block, Context } from "./api.ts";

export async function contentOf(ctx: Context, blocks: Block[]): Promise<{ text: string; images: model.Image[] }> {
  const text = blocks.flatMap((block) => (block.type === "text" ? block.text : [])).join("\n");
  const store = ctx.get("attachments");
  const reads = blocks.flatMap((block) => (block.type === "image" && store?.readImage(block.attachment)) || []);
  const images = (await Promise.all(reads)).map(({ ref, data }) => ({
    mediaType: ref.mediaType,
    base64: Buffer.from(data).toString("base64"),
  }));
  return { text: text.toWellFormed(), images };
}
