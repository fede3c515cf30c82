// The tree as an outline. Only open branches are drawn.

import { ChevronRight } from "lucide-preact";
import { useEffect, useState } from "preact/hooks";
import { link } from "../../lib/route.ts";
import type { Approval } from "../../lib/types.ts";
import { common } from "../../lib/words.ts";
import { Avatar, Badge } from "../../ui/basics.tsx";
import { type Bot, byId, isArchived, lineage, shownState, type Tree } from "./types.ts";
import { t } from "./words.ts";

/** A tree no larger than this starts with every branch open. */
const MAX_OPEN_AT_FIRST = 30;

interface Row {
  bot: Bot;
  level: number;
  /** Absent for a bot with no children. */
  isOpen?: boolean;
}

export const Tags = ({ bot }: { bot: Bot }) => (
  <>
    {bot.tags.map((tag) => (
      <span class="tag" key={tag}>
        {t[tag]}
      </span>
    ))}
  </>
);

interface OutlineProps {
  tree: Tree;
  search: string;
  currentId?: string;
  approvals: Approval[];
}

export function Outline({ tree, search, currentId, approvals }: OutlineProps) {
  const [chosen, setChosen] = useState<Record<string, boolean>>({});
  const bots = byId(tree);
  const above = (bot?: Bot) => lineage(bots, bot).slice(0, -1);
  const setOpen = (branches: Bot[], isOpen: boolean) =>
    setChosen((before) => ({ ...before, ...Object.fromEntries(branches.map(({ botId }) => [botId, isOpen])) }));
  const current = bots.get(currentId ?? "");
  useEffect(() => setOpen(above(current), true), [current?.botId, current?.parentId]);

  const wanted = search.trim().toLowerCase();
  const matches = (bot: Bot) => `${bot.name} ${bot.role}`.toLowerCase().includes(wanted);
  const found = wanted ? new Set(tree.bots.filter(matches).flatMap((bot) => lineage(bots, bot))) : undefined;
  const workingBeneath = new Map<Bot, number>();
  for (const bot of tree.bots.filter(({ state }) => state === "working").flatMap(above)) {
    workingBeneath.set(bot, (workingBeneath.get(bot) ?? 0) + 1);
  }
  const rowsOf = (bot: Bot | undefined, level: number): Row[] => {
    if (!bot || found?.has(bot) === false) return [];
    if (bot.children.length === 0) return [{ bot, level }];
    const isOpen = Boolean(found) || (chosen[bot.botId] ?? (level === 1 || bots.size <= MAX_OPEN_AT_FIRST));
    return [{ bot, level, isOpen }, ...(isOpen ? bot.children.flatMap((id) => rowsOf(bots.get(id), level + 1)) : [])];
  };
  const tops = tree.bots.filter((bot) => !bot.parentId && (found || !isArchived(bot)));
  const rows = tops.flatMap((bot) => rowsOf(bot, 1));
  const tabStop = rows.find(({ bot }) => bot === current) ?? rows[0];

  const onKeyDown = (event: KeyboardEvent) => {
    const items = [...(event.currentTarget as Element).children] as HTMLElement[];
    const at = items.indexOf(event.target as HTMLElement);
    const { bot, isOpen } = rows[at] as Row;
    const next = {
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      Home: 0,
      End: rows.length - 1,
      ArrowRight: isOpen ? at + 1 : at,
      ArrowLeft: isOpen ? at : rows.findIndex((row) => row.bot.botId === bot.parentId),
    }[event.key];
    if (next === undefined || event.altKey) return;
    event.preventDefault();
    if (isOpen !== undefined && event.key === (isOpen ? "ArrowLeft" : "ArrowRight")) setOpen([bot], !isOpen);
    items[next]?.focus();
  };
  const onClick = (event: MouseEvent, { bot, isOpen }: Row) => {
    if (isOpen === undefined || !(event.target as Element).closest(".twist")) return;
    event.preventDefault();
    setOpen([bot], !isOpen);
  };

  if (rows.length === 0) return <p>{common.noMatch}</p>;
  return (
    <div role="tree" aria-label={t.tree} onKeyDown={onKeyDown}>
      {rows.map((row) => {
        const { bot, level, isOpen } = row;
        const needsYou = approvals.some(({ agentId, kind }) => agentId === bot.agentId && kind !== "message");
        const state = needsYou ? "waiting" : shownState(bot);
        const beneath = isOpen ? 0 : workingBeneath.get(bot);
        return (
          <a
            key={bot.botId}
            class="item twig"
            role="treeitem"
            href={link("bots", "bot", bot.botId)}
            style={{ "--level": level - 1 }}
            tabIndex={row === tabStop ? 0 : -1}
            aria-level={level}
            aria-expanded={isOpen}
            aria-current={bot === current ? "true" : undefined}
            onClick={(event) => onClick(event, row)}
          >
            <span class="twist">{isOpen !== undefined && <ChevronRight />}</span>
            <Avatar name={bot.name} />
            <div class="grow">
              <div class="row">
                <strong class="grow clip">{bot.name}</strong>
                {state !== "idle" && <Badge state={state} />}
              </div>
              <div class="row muted small">
                <span class="grow clip">{beneath ? t.beneath(beneath) : bot.role || common.coordinator}</span>
                <Tags bot={bot} />
              </div>
            </div>
          </a>
        );
      })}
    </div>
  );
}
