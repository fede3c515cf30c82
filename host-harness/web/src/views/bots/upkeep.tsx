// The tree as a whole: its limits, its tidying and its log.

import { Undo2, X } from "lucide-preact";
import { useState } from "preact/hooks";
import { savedCell, useCell } from "../../lib/cell.ts";
import { ofType, useQuery } from "../../lib/query.ts";
import { link } from "../../lib/route.ts";
import { write } from "../../lib/transport.ts";
import { common } from "../../lib/words.ts";
import { Button, Card, Loaded, Time } from "../../ui/basics.tsx";
import { Dialog, openDialog } from "../../ui/dialog.tsx";
import { Body, Heading } from "../../ui/layout.tsx";
import { Limits } from "../../ui/limits.tsx";
import type { Entry, Tree } from "./types.ts";
import { causes, t } from "./words.ts";

const MAX_IN_NOTICE = 3;
const LOG_PAGE = 50;
const MAX_LOG = 1000;

const dismissed = savedCell<string>("localStorage", "reorganisation", "");

const Changes = ({ changes }: { changes: string[] }) => (
  <ul class="points">
    {changes.map((change) => (
      <li key={change}>{change}</li>
    ))}
  </ul>
);

async function undo(): Promise<void> {
  const { kept } = await write<{ kept: string[] }>("tree", { action: "undo" });
  if (kept.length === 0) return;
  openDialog(
    <Dialog title={t.partlyUndone}>
      <div class="fields">
        <p>{t.keptText}</p>
        <Changes changes={kept} />
      </div>
    </Dialog>,
  );
}

const Undo = () => (
  <Button icon={Undo2} onClick={undo}>
    {t.undo}
  </Button>
);

export function Reorganised({ entry: { time, changes } }: { entry: Entry }) {
  const dismiss = () => {
    dismissed.value = String(time);
  };
  if (useCell(dismissed) === String(time)) return null;
  return (
    <section class="reorganised small" aria-label={t.reorganised}>
      <header class="row">
        <strong class="grow">{t.reorganised}</strong>
        <Undo />
        <Button kind="quiet" icon={X} label={t.dismiss} onClick={dismiss} />
      </header>
      <Changes changes={changes.slice(0, MAX_IN_NOTICE)} />
      {changes.length > MAX_IN_NOTICE && <a href={link("bots", "tree")}>{t.andMore(changes.length - MAX_IN_NOTICE)}</a>}
    </section>
  );
}

export const TurnOn = () => (
  <Button kind="primary" onClick={() => write("tree", { action: "on" })}>
    {t.turnOn}
  </Button>
);

export function Upkeep({ tree }: { tree: Tree }) {
  const [limit, setLimit] = useState(LOG_PAGE);
  const [tidied, setTidied] = useState<number>();
  const log = useQuery<{ entries: Entry[] }>("tree", { action: "log", limit }, ofType("tree"));
  const tidy = async () => setTidied((await write<Entry>("tree", { action: "tidy" })).changes.length);
  return (
    <>
      <Heading title={t.manage} back={link("bots")}>
        {tree.on ? <Button onClick={() => write("tree", { action: "off" })}>{t.turnOff}</Button> : <TurnOn />}
      </Heading>
      <Body>
        {tree.on && (
          <div class="cards">
            <Limits
              title={t.limits}
              values={tree.limits}
              fields={[
                ["maxDepth", t.maxDepth, 2, 10],
                ["maxChildren", t.maxChildren, 2, 32],
                ["maxHops", t.maxHops, 1, 1000],
              ]}
              onSave={(limits) => write("tree", { action: "on", ...limits })}
            />
            <Card title={t.tidying} aside={<Button onClick={tidy}>{t.tidy}</Button>}>
              <p class="muted">{t.tidyText}</p>
              <p role="status">{tidied !== undefined && t.tidied(tidied)}</p>
            </Card>
          </div>
        )}
        <Card title={t.log} aside={tree.lastReorganisation && <Undo />}>
          <Loaded query={log}>
            {({ entries }) => (
              <>
                {entries.length === 0 && <p class="muted">{t.noChanges}</p>}
                <ul class="rows">
                  {entries.map(({ time, cause, changes }) => (
                    <li key={time + changes.join()}>
                      <div class="grow verbatim">{changes.join("\n")}</div>
                      <span class="tag">{causes[cause]}</span>
                      <Time at={time} />
                    </li>
                  ))}
                </ul>
                {entries.length === limit && limit < MAX_LOG && (
                  <Button onClick={() => setLimit(MAX_LOG)}>{common.more}</Button>
                )}
              </>
            )}
          </Loaded>
        </Card>
      </Body>
    </>
  );
}
