// Every main session that dsh has open, and the workspaces that they share.

import { realpathSync } from "node:fs";
import { join } from "node:path";
import { Coordinator } from "../embedded/coordinator.ts";
import { Workspace } from "../embedded/workspace.ts";
import type { Setup } from "../engine.ts";
import { dshHome, userSkillsFolder } from "../folders.ts";
import { SharedPython } from "../python/shared.ts";
import { socialOrWarn } from "../social.ts";
import type { Agent, Context } from "./api.ts";
import { DshModels } from "./model.ts";
import { Panel } from "./panel.ts";
import { dshSession, isMain } from "./session.ts";
import { DshTools } from "./tools.ts";

export class Sessions {
  readonly python = new SharedPython();
  readonly panel = new Panel();
  readonly #ctx: Context;
  readonly #runners: Setup["runners"];
  readonly #socialServer: unknown;
  readonly #models: DshModels;
  readonly #tools: DshTools;
  readonly #workspaces = new Map<string, Workspace>();
  readonly #coordinators = new Map<string, Coordinator>();

  constructor(ctx: Context, runners: Setup["runners"], socialServer: unknown) {
    this.#ctx = ctx;
    this.#runners = runners;
    this.#socialServer = socialServer;
    this.#models = new DshModels(ctx, (agentId, text) => {
      for (const listener of this.panel.deltas) listener({ type: "delta", agentId, text });
    });
    this.#tools = new DshTools(ctx);
  }

  /** A session's coordinator, if it has one yet. */
  get(id: string): Coordinator | undefined {
    return this.#coordinators.get(id);
  }

  /** Throws for anything but a main session in a folder that exists. */
  attach(agent: Agent | undefined): Coordinator {
    if (!agent || !isMain(agent.session.header)) throw new Error("only a main session with a workspace may use pbot");
    let coordinator = this.get(agent.id);
    if (!coordinator) {
      const workspace = this.workspace(agent.session.header.cwd as string);
      coordinator = new Coordinator(workspace, dshSession(this.#ctx, agent, this.#models));
      this.#coordinators.set(agent.id, coordinator);
      this.#tools.add(agent);
    }
    return coordinator;
  }

  detach(agent: Agent): void {
    const coordinator = this.get(agent.id);
    if (coordinator) this.panel.close(coordinator);
    coordinator?.close();
    this.#coordinators.delete(agent.id);
    this.#tools.remove(agent);
  }

  async close(): Promise<void> {
    this.python.close();
    this.panel.close();
    await Promise.allSettled([...this.#coordinators.values()].map((coordinator) => coordinator.close()));
    await Promise.allSettled([...this.#workspaces.values()].map((workspace) => workspace.close()));
  }

  workspace(folder: string): Workspace {
    const root = realpathSync.native(folder);
    const home = dshHome();
    const onFault = (message: string) => this.#ctx.logger.warn("%s", message);
    const workspace =
      this.#workspaces.get(root) ??
      new Workspace({
        root,
        host: "dsh",
        model: this.#models,
        tools: this.#tools,
        runners: this.#runners,
        http: socialOrWarn(this.#socialServer, onFault),
        python: this.python.lendTo(root),
        skillFolders: [join(root, ".dsh/skills"), join(home, "skills"), userSkillsFolder()],
        hidden: [".env", ".credentials.yaml"].map((name) => join(home, name)),
        onFault,
      });
    this.#workspaces.set(root, workspace);
    return workspace;
  }
}
