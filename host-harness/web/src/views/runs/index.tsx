// The session's workflow runs, newest first.

import { Waypoints } from "lucide-preact";
import { useState } from "preact/hooks";
import { ofType, useQuery } from "../../lib/query.ts";
import { link } from "../../lib/route.ts";
import type { View, ViewProps } from "../../lib/view.ts";
import { Badge, Button, Empty, Loaded, Time } from "../../ui/basics.tsx";
import { Heading, Item, List, Split } from "../../ui/layout.tsx";
import { Detail } from "./detail.tsx";
import type { RunPage } from "./types.ts";
import { t } from "./words.ts";

function Page({ status, path: [id] }: ViewProps) {
  const [before, setBefore] = useState<number>();
  const query = useQuery<RunPage>("workflow", { action: "runs", limit: 50, before }, ofType("run", "workflow"));
  const page = ({ runs, nextBefore }: RunPage) => (
    <List
      label={t.title}
      after={
        <>
          {runs.length === 0 && <p>{t.none}</p>}
          {nextBefore && <Button onClick={() => setBefore(nextBefore)}>{t.older}</Button>}
        </>
      }
    >
      {runs.map((run) => (
        <Item
          key={run.id}
          href={link("runs", run.id)}
          isCurrent={run.id === id}
          title={run.squadName}
          aside={<Badge state={run.status} />}
        >
          <div class="clamp">{run.task}</div>
          <Time at={run.startedAt} />
        </Item>
      ))}
    </List>
  );
  const list = (
    <>
      <Heading title={t.title}>{before && <Button onClick={() => setBefore(undefined)}>{t.newest}</Button>}</Heading>
      <Loaded query={query}>{page}</Loaded>
    </>
  );
  return (
    <Split isOpen={Boolean(id)} list={list}>
      {id ? (
        <Detail key={id} runId={id} status={status} />
      ) : (
        <Empty icon={Waypoints} title={query.data?.runs.length === 0 ? t.none : t.pick} text={t.about}>
          <a class="button" href={link("workflows")}>
            {t.toWorkflows}
          </a>
        </Empty>
      )}
    </Split>
  );
}

export const runs: View = { id: "runs", icon: Waypoints, title: () => t.title, Page };
