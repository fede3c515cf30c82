// Vercel AI SDK. It has no team scheduler and no storage.
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { streamText } from "ai";
import { baseURL, model, runTeam } from "./work.mjs";

const chat = createOpenAICompatible({ name: "local", baseURL, includeUsage: true })(model);

await runTeam(
  (instructions, messages) => streamText({ model: chat, instructions, messages, telemetry: { isEnabled: false } }).text,
);
