// What `tree show` gives.

export interface Bot {
  botId: string;
  agentId: string | null;
  name: string;
  role: string;
  prompt: string;
  parentId: string | null;
  children: string[];
  state: "working" | "waiting" | "failed" | "idle";
  activity: string;
  since: number | null;
  tags: ("outside" | "archived" | "unused" | "shared")[];
  model: string | null;
}

export interface Entry {
  time: number;
  cause: "request" | "undo" | "fullLevel" | "tidy";
  changes: string[];
}

export interface Tree {
  on: boolean;
  limits: { maxDepth: number; maxChildren: number; maxHops: number };
  /** The root is the first. */
  bots: [Bot, ...Bot[]];
  lastReorganisation: Entry | null;
}

export const isArchived = (bot: Bot): boolean => bot.tags.includes("archived");

export const isBusy = ({ state }: Bot): boolean => state === "working" || state === "waiting";

/** The state word that a badge shows. */
export const shownState = ({ state }: Bot): string =>
  ({ working: "busy", waiting: "delegating", failed: "failed", idle: "idle" })[state];

export const byId = (tree: Tree): Map<string, Bot> => new Map(tree.bots.map((bot) => [bot.botId, bot]));

/** From the top down to the bot itself. */
export function lineage(bots: Map<string, Bot>, bot: Bot | undefined): Bot[] {
  return bot ? [...lineage(bots, bots.get(bot.parentId ?? "")), bot] : [];
}

export const pathOf = (bots: Map<string, Bot>, bot: Bot): string =>
  lineage(bots, bot)
    .map(({ name }) => name)
    .join(" → ");
