// The `/pbot` command in pi.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type AutocompleteItem, matchesKey, Text } from "@earendil-works/pi-tui";
import type { Answer, Coordinator } from "../embedded/coordinator.ts";
import { commands } from "../embedded/words.ts";
import { printable, show } from "./session.ts";

const ANSWER = "pbot-answer";
const HINT_AFTER_MS = 300;

/** None for a whole command, since Enter would pick from the list and run nothing. */
function completions(typed: string): AutocompleteItem[] {
  const lines = commands.flatMap(({ name, actions }) => actions.map((action) => `${name} ${action.name}`.trim()));
  if (lines.includes(typed)) return [];
  return lines.filter((line) => line.startsWith(typed)).map((line) => ({ value: line, label: line }));
}

/** pi takes no other input while a command runs, so Escape gives up a wait. */
async function untilEscape({ ui }: ExtensionContext, work: (signal: AbortSignal) => Promise<Answer>): Promise<Answer> {
  const patience = new AbortController();
  const stopListening = ui.onTerminalInput((key) => {
    if (matchesKey(key, "escape")) patience.abort(new Error("You stopped waiting. Any work goes on."));
    return undefined;
  });
  const hint = setTimeout(() => ui.setStatus(ANSWER, "pbot: Escape stops waiting"), HINT_AFTER_MS);
  return work(patience.signal).finally(() => {
    clearTimeout(hint);
    stopListening();
    ui.setStatus(ANSWER, undefined);
  });
}

export function registerCommand(pi: ExtensionAPI, coordinator: (ctx: ExtensionContext) => Coordinator): void {
  // In the terminal each notification replaces the last. An entry stays, and no model sees it.
  pi.registerEntryRenderer<Answer>(ANSWER, ({ data }, _options, theme) => {
    return data && new Text(theme.fg(data.succeeded ? "text" : "error", printable(data.text)), 1, 0);
  });

  pi.registerCommand("pbot", {
    description: "Manage specialists, teams and history; /pbot help lists the commands",
    getArgumentCompletions: completions,
    async handler(line, ctx) {
      const run = (signal?: AbortSignal) => coordinator(ctx).command(line, signal);
      if (ctx.mode === "tui") return pi.appendEntry(ANSWER, await untilEscape(ctx, run));
      const { text, succeeded } = await run();
      show(ctx, text, succeeded ? "info" : "error");
    },
  });
}
