// History: searching every session's exchanges, and moving among summaries and what they cover.

import { History, Search } from "lucide-preact";
import { Cell, useCell } from "../../lib/cell.ts";
import { number } from "../../lib/format.ts";
import { useLoad, useSettled } from "../../lib/query.ts";
import { link } from "../../lib/route.ts";
import { read } from "../../lib/transport.ts";
import type { View, ViewProps } from "../../lib/view.ts";
import { common } from "../../lib/words.ts";
import { Badge, Button, Card, Empty, Loaded, Notice, Time } from "../../ui/basics.tsx";
import { Field } from "../../ui/dialog.tsx";
import { Body, Heading, Item, List, Split } from "../../ui/layout.tsx";
import { Paged, type Piece } from "../../ui/records.tsx";
import { Exchange, inOneLine, Marked, titleOf } from "./text.tsx";
import { t } from "./words.ts";

interface Brief {
  host: string;
  id: string;
  kind: "session" | "exchange" | "summary";
  sessionId: string;
  name: string;
  preview: string;
  to: string;
  ready: boolean;
  completed: boolean;
}

interface Hits {
  matches: (Brief & { snippet: string })[];
  total: number;
  nextOffset?: number | null;
  warnings: string[];
}

interface Node extends Brief, Piece {
  parents: Brief[];
  children: Brief[];
  nextChildrenOffset?: number | null;
}

/** Kept while the reader is in another view. */
const filter = new Cell({ query: "", host: "", sessionId: "", from: "", to: "" });

function setFilter(name: keyof typeof filter.value, value: string): void {
  filter.value = { ...filter.value, [name]: value };
}

const linkTo = ({ host, id }: Brief) => link("history", host, id);

function Finder({ current }: { current?: string }) {
  const typed = useCell(filter);
  const wanted = useSettled(typed);
  const search = async (last?: Hits): Promise<Hits> => {
    if (last && last.nextOffset == null) return last;
    const { query, host, sessionId, from, to } = wanted;
    // Days are the reader's own.
    const [start, end] = [from && `${from}T00:00`, to && `${to}T23:59:59.999`].map(
      (time) => time && new Date(time).toJSON(),
    );
    const fields = Object.entries({ query, host, sessionId, from: start, to: end }).filter(([, value]) =>
      value?.trim(),
    );
    const page = await read<Hits>("history", {
      action: "search",
      ...Object.fromEntries(fields),
      offset: last?.nextOffset,
    });
    const matches = new Map([...(last?.matches ?? []), ...page.matches].map((hit) => [linkTo(hit), hit]));
    return { ...page, matches: [...matches.values()] };
  };
  const hits = useLoad(JSON.stringify(wanted), search, false);
  const hosts: [string, string][] = [
    ["", t.anyHost],
    ...["pbot", "pi", "dsh"].map((host): [string, string] => [host, host]),
  ];
  const input = (name: "query" | "sessionId" | "from" | "to") => ({
    value: typed[name],
    onInput: (event: Event) => setFilter(name, (event.currentTarget as HTMLInputElement).value),
  });
  const inUse = [typed.host, typed.sessionId, typed.from, typed.to].filter(Boolean).length;
  return (
    <>
      <Heading title={t.title}>
        <span class="muted small" role="status">
          {hits.data && t.found(number(hits.data.total))}
        </span>
      </Heading>
      <div class="filters">
        <input type="search" class="grow" aria-label={t.search} placeholder={t.search} {...input("query")} />
        <details class="advanced">
          <summary>
            {t.filters} {inUse > 0 && <span class="count">{inUse}</span>}
          </summary>
          <div class="columns">
            <Field
              label={t.host}
              name="host"
              options={hosts}
              value={typed.host}
              onChange={(host) => setFilter("host", host)}
            />
            <label class="field">
              {t.session}
              <input type="search" {...input("sessionId")} />
            </label>
            {(["from", "to"] as const).map((name) => (
              <label class="field" key={name}>
                {t[name]}
                <input type="date" {...input(name)} />
              </label>
            ))}
          </div>
        </details>
      </div>
      <Loaded query={hits}>
        {({ matches, nextOffset, warnings }) => (
          <List
            label={t.title}
            after={
              <>
                {matches.length === 0 && <p>{inUse || wanted.query ? common.noMatch : t.none}</p>}
                {nextOffset != null && <Button onClick={hits.reload}>{common.more}</Button>}
                {warnings.length > 0 && <Notice tone="warn">{warnings.join("\n")}</Notice>}
              </>
            }
          >
            {matches.map((hit) => (
              <Item key={linkTo(hit)} href={linkTo(hit)} isCurrent={hit.id === current} title={titleOf(hit.name)}>
                {hit.kind !== "session" && (
                  <div class="snippet">
                    <Marked
                      text={inOneLine(hit.snippet.slice(0, 160 + wanted.query.length).toWellFormed())}
                      query={wanted.query}
                    />
                  </div>
                )}
                <Origin brief={hit} />
              </Item>
            ))}
          </List>
        )}
      </Loaded>
    </>
  );
}

const Origin = ({ brief }: { brief: Brief }) => (
  <>
    {t[brief.kind]} · {brief.host} · <Time at={brief.to} />
  </>
);

function Relatives({ briefs }: { briefs: Brief[] }) {
  return (
    <ul class="rows">
      {briefs.map((brief) => (
        <li key={brief.id}>
          <a class="grow" href={linkTo(brief)}>
            <strong class="clamp">
              {brief.ready ? (brief.kind === "session" ? titleOf(brief.name) : inOneLine(brief.preview)) : t.unwritten}
            </strong>
            <span class="muted small">
              <Origin brief={brief} />
            </span>
          </a>
        </li>
      ))}
    </ul>
  );
}

function Reader({ host, id }: { host: string; id: string }) {
  const { query } = useSettled(useCell(filter));
  const readNode = async (input: object) =>
    (await read<{ node: Node }>("history", { action: "read", host, id, ...input })).node;
  const extend = async (last?: Node) => {
    if (last && last.nextChildrenOffset == null) return last;
    const node = await readNode({ limit: 1, childrenOffset: last?.nextChildrenOffset });
    return { ...node, children: [...(last?.children ?? []), ...node.children] };
  };
  const loaded = useLoad(id, extend, false);
  const node = loaded.data;
  const show = (text: string) => <Exchange text={text} query={query} />;
  return (
    <>
      <Heading
        title={node ? titleOf(node.name) : t.title}
        back={link("history")}
        beside={node && !node.completed && <Badge state="partial" />}
        below={node && <Origin brief={node} />}
      >
        {node && <Button icon={Search} label={t.searchHere} onClick={() => setFilter("sessionId", node.sessionId)} />}
      </Heading>
      <Loaded query={loaded}>
        {({ kind, ready, parents, children, nextChildrenOffset }) => (
          <Body>
            {kind !== "session" && (
              <Card title={t[kind]}>
                {ready ? (
                  <Paged id={id} load={(offset) => readNode({ offset })} show={show} />
                ) : (
                  <p class="muted">{t.unwritten}</p>
                )}
              </Card>
            )}
            {children.length > 0 && (
              <Card title={t.children}>
                <Relatives briefs={children} />
                {nextChildrenOffset != null && <Button onClick={loaded.reload}>{common.more}</Button>}
              </Card>
            )}
            {parents.length > 0 && (
              <Card title={t.parents}>
                <Relatives briefs={parents} />
              </Card>
            )}
          </Body>
        )}
      </Loaded>
    </>
  );
}

function Page({ path: [host, id] }: ViewProps) {
  return (
    <Split isOpen={Boolean(id)} list={<Finder current={id} />}>
      {host && id ? (
        <Reader key={host + id} host={host} id={id} />
      ) : (
        <Empty icon={History} title={t.pick} text={t.about} />
      )}
    </Split>
  );
}

export const history: View = { id: "history", icon: History, title: () => t.title, Page };
