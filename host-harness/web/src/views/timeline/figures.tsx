// Who waits on whom, and how busy each one is.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { preciseDuration as lasting, number } from "../../lib/format.ts";
import { Button, Card } from "../../ui/basics.tsx";
import type { Edge, Timeline } from "./types.ts";
import { type Namer, t } from "./words.ts";

const FIRST_ROWS = 10;
const MAP_ROW = 30;

interface TableProps<T> {
  label: string;
  heads: string[];
  items: T[];
  /** The first cell names the row. */
  cells(item: T): ComponentChildren[];
}

function Table<T>({ label, heads, items, cells }: TableProps<T>) {
  const [showsAll, setShowsAll] = useState(false);
  const shown = showsAll ? items : items.slice(0, FIRST_ROWS);
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <section class="numbers" tabIndex={0} aria-label={label}>
        <table>
          <thead>
            <tr>
              {heads.map((head) => (
                <th scope="col">{head}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {shown.map((item) => (
              <tr>{cells(item).map((cell, index) => (index ? <td>{cell}</td> : <th scope="row">{cell}</th>))}</tr>
            ))}
          </tbody>
        </table>
      </section>
      {shown.length < items.length && <Button onClick={() => setShowsAll(true)}>{t.showAll(items.length)}</Button>}
    </>
  );
}

/** Askers on the left, and those whom they ask on the right. A thicker line is a longer wait in all. */
function WaitMap({ edges, name }: { edges: Edge[]; name: Namer }) {
  const askers = [...new Set(edges.map(({ from }) => from))];
  const rows = askers.flatMap((asker) => edges.filter(({ from }) => from === asker));
  const longest = Math.max(1, ...edges.map(({ totalWaitMs }) => totalWaitMs));
  const isFirst = ({ from }: Edge, row: number) => rows[row - 1]?.from !== from;
  const middle = (row: number) => (row + 0.5) * MAP_ROW;
  return (
    <div class="wait-map small" style={{ "--row": `${MAP_ROW}px` }} aria-hidden="true">
      <div>
        {rows.map((edge, row) => (
          <div class="clip">{isFirst(edge, row) && name(edge.from)}</div>
        ))}
      </div>
      <svg
        viewBox={`0 0 100 ${rows.length * MAP_ROW}`}
        height={rows.length * MAP_ROW}
        preserveAspectRatio="none"
        aria-hidden="true"
      >
        {rows.map(({ from, totalWaitMs }, row) => {
          const [start, end] = [middle(rows.findIndex((edge) => edge.from === from)), middle(row)];
          return (
            <path d={`M0 ${start}C50 ${start} 50 ${end} 100 ${end}`} stroke-width={1 + (7 * totalWaitMs) / longest} />
          );
        })}
      </svg>
      <div>
        {rows.map(({ to, medianMs }) => (
          <div class="row">
            <span class="clip">{name(to)}</span>
            <span class="muted figure">{lasting(medianMs)}</span>
          </div>
        ))}
      </div>
    </div>
  );
}

export function Waits({ timeline: { edges, exchanges }, name }: { timeline: Timeline; name: Namer }) {
  const open = exchanges.filter(({ state }) => state === "running");
  const pair = ({ from, to }: { from: string; to: string }) => `${name(from)} → ${name(to)}`;
  return (
    <Card title={t.waits}>
      <p class="muted small">{edges.length > 0 ? t.waitsNote : t.noWaits}</p>
      {edges.length > 0 && (
        <>
          <WaitMap edges={edges.slice(0, FIRST_ROWS)} name={name} />
          <Table
            label={t.waits}
            heads={[t.pair, t.requests, t.unanswered, t.median, t.slowest, t.total]}
            items={edges}
            cells={(edge) => [
              pair(edge),
              ...[edge.requests, edge.unanswered].map(number),
              ...[edge.medianMs, edge.maxMs, edge.maxMs === null ? null : edge.totalWaitMs].map(lasting),
            ]}
          />
        </>
      )}
      {open.length > 0 && (
        <Table
          label={t.open}
          heads={[t.pair, t.open]}
          items={open}
          cells={(request) => [pair(request), lasting(request.endedAt - request.sentAt)]}
        />
      )}
    </Card>
  );
}

export function Utilisation({ timeline: { utilization }, name }: { timeline: Timeline; name: Namer }) {
  const busiest = Math.max(1, ...utilization.map(({ busyMs }) => busyMs));
  const part = (series: string, ms: number) => <i class={series} style={{ width: `${(100 * ms) / busiest}%` }} />;
  return (
    <Card title={t.utilisation}>
      <p class="muted small">{t.utilisationNote}</p>
      <Table
        label={t.utilisation}
        heads={[t.who, t.share, t.model, t.tools, t.idle]}
        items={utilization.toSorted((a, b) => b.busyMs - a.busyMs)}
        cells={({ lane, modelMs, toolMs, idleMs }) => [
          name(lane),
          <div class="bar">
            {part("series0", modelMs)}
            {part("series2", toolMs)}
          </div>,
          ...[modelMs, toolMs, idleMs].map(lasting),
        ]}
      />
    </Card>
  );
}
