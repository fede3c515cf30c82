// pi's shell, lent to specialists. It has no sandbox and passes no other extension's hooks, so by default it asks.

import { randomUUID } from "node:crypto";
import { createBashTool, type ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Tools } from "../capabilities.ts";
import { withPython } from "../python/shared.ts";

export const SHELL_FLAG = "pbot-shell";

export function piShell(pi: ExtensionAPI, root: string): Tools {
  const mode = pi.getFlag(SHELL_FLAG);
  const { name, description, parameters } = createBashTool(root);
  const spec = { name, description, parameters: JSON.stringify(parameters) };
  return {
    list: () => (mode !== "off" && pi.getActiveTools().includes(name) ? [spec] : []),
    needsApproval: () => (mode === "allow" ? undefined : "pi's shell has no sandbox."),
    async run(call, signal) {
      if (call.readOnly) throw new Error("this work is read-only, and pi's shell cannot be kept from changing files");
      const { command, timeout, ...unknown } = JSON.parse(call.arguments);
      if (typeof command !== "string" || !(timeout == null || timeout > 0) || Object.keys(unknown).length > 0) {
        throw new Error("bash takes command, as text, and may take timeout, in seconds");
      }
      const { shellPath, shellCommandPrefix: commandPrefix } = pi.getSettings();
      const shell = createBashTool(call.cwd, { shellPath, commandPrefix });
      const result = await shell.execute(
        randomUUID(),
        { command: withPython(command), timeout: timeout ?? undefined },
        signal,
      );
      const text = result.content.map((block) => (block.type === "text" ? block.text : "")).join("");
      return { text, images: [], failed: result.isError === true };
    },
  };
}
