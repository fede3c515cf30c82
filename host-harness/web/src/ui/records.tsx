// An agent's records: reading them, and showing every one.

import { ScrollText } from "lucide-preact";
import { useState } from "preact/hooks";
import { type Range, useLog } from "../lib/log.ts";
import { useLoad } from "../lib/query.ts";
import { read } from "../lib/transport.ts";
import type { Specialist } from "../lib/types.ts";
import { common, words } from "../lib/words.ts";
import { Button, Empty, Loaded, type Parent, Time } from "./basics.tsx";
import { Thread } from "./thread.tsx";

const t = words({ records: ["Records", "记录"], none: ["No records yet", "还没有记录"] });

const PAGE_SIZE = 60;

export interface Said {
  source?: string;
  text: string;
  truncated: boolean;
  files?: string[];
}

export interface Entry extends Said {
  seq: number;
  type: string;
  time: number;
  data: { name?: string; arguments?: string; failed?: boolean; state?: string; error?: string; reasoning?: string };
}

interface Records {
  agent: Specialist;
  events: Entry[];
  queued: (Said & { requestId: string })[];
  nextOffset: number | null;
}

async function readRecords(agentId: string, { after, before }: Range) {
  const page = (range: object) => read<Records>("records", { agentId, detailed: true, limit: PAGE_SIZE, ...range });
  let records: Records | undefined;
  if (before !== undefined) {
    records = await page({ offset: Math.max(0, before - PAGE_SIZE), limit: Math.min(before, PAGE_SIZE) });
  } else {
    if (after !== undefined) records = await page({ offset: after + 1 });
    if (records?.nextOffset !== null) records = await page({});
  }
  return { ...records, items: records.events };
}

export function useRecords(agentId: string) {
  const load = (range: Range) => readRecords(agentId, range);
  return useLog(agentId, 0, load, (change) => change.agentId === agentId || change.type === "approval");
}

export interface Piece {
  text: string;
  nextOffset?: number | null;
}

/** A long text, a piece at a time. */
export function Paged(props: {
  id: string;
  load(offset: number): Promise<Piece>;
  show(text: string): Parent["children"];
}) {
  const extend = async (last?: Piece) => {
    if (last && last.nextOffset == null) return last;
    const piece = await props.load(last?.nextOffset ?? 0);
    return { ...piece, text: (last?.text ?? "") + piece.text };
  };
  const query = useLoad(props.id, extend, false);
  return (
    <Loaded query={query}>
      {({ text, nextOffset }) => (
        <>
          {props.show(text)}
          {nextOffset != null && <Button onClick={query.reload}>{common.more}</Button>}
        </>
      )}
    </Loaded>
  );
}

export function WholeRecord({ agentId, seq, format }: { agentId: string; seq: number; format: "json" | "text" }) {
  const load = (textOffset: number) => read<Piece>("records", { agentId, seq, format, textOffset, textLimit: 24_000 });
  return <Paged id={`${agentId} ${seq}`} load={load} show={(text) => <div class="verbatim code">{text}</div>} />;
}

/** A line that opens. What is inside is made only then. */
export function Fold({ summary, tone = "", children }: Parent & { summary: Parent["children"]; tone?: string }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <details class={`fold ${tone}`} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{summary}</summary>
      {isOpen && children}
    </details>
  );
}

export function RecordList({ agentId }: { agentId: string }) {
  const log = useRecords(agentId);
  const row = ({ seq, type, time, text, data }: Entry) => (
    <Fold
      key={seq}
      summary={
        <>
          <span class="figure seq">{seq}</span>
          <code>{type}</code>
          <span class="grow clip">{text.slice(0, 200) || data.state}</span>
          <Time at={time} />
        </>
      }
    >
      <WholeRecord agentId={agentId} seq={seq} format="json" />
    </Fold>
  );
  return (
    <Thread label={t.records} log={log}>
      <Loaded query={log}>
        {({ items }) =>
          items.length > 0 ? <div class="ledger">{items.map(row)}</div> : <Empty icon={ScrollText} title={t.none} />
        }
      </Loaded>
    </Thread>
  );
}
