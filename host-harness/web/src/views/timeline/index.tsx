// Where time goes: who worked, and who waited on whom.

import { ChartGantt, Download } from "lucide-preact";
import { useState } from "preact/hooks";
import { moment } from "../../lib/format.ts";
import { useQuery } from "../../lib/query.ts";
import { download, read, write } from "../../lib/transport.ts";
import type { View } from "../../lib/view.ts";
import { common } from "../../lib/words.ts";
import { Button, Empty, Loaded, Notice } from "../../ui/basics.tsx";
import { confirm, Options } from "../../ui/dialog.tsx";
import { Body, Heading } from "../../ui/layout.tsx";
import { Utilisation, Waits } from "./figures.tsx";
import { Swimlanes } from "./swimlanes.tsx";
import type { Timeline } from "./types.ts";
import { namer, t } from "./words.ts";

const WINDOW_MINUTES = [5, 15, 60, 360, 1440];

function Recorded({ timeline }: { timeline: Timeline }) {
  if (!timeline.on) {
    return (
      <Empty icon={ChartGantt} title={t.off} text={t.about}>
        <Button kind="primary" onClick={() => write("timeline", { action: "on" })}>
          {t.turnOn}
        </Button>
      </Empty>
    );
  }
  if (timeline.lanes.length === 0) return <Empty icon={ChartGantt} title={t.quiet} text={t.quietText} />;
  const shared = { timeline, name: namer(timeline) };
  return (
    <Body>
      {timeline.truncated && <Notice tone="warn">{t.truncated}</Notice>}
      <Swimlanes {...shared} />
      <div class="cards">
        <Waits {...shared} />
        <Utilisation {...shared} />
      </div>
    </Body>
  );
}

function Page() {
  const [minutes, setMinutes] = useState(15);
  const query = useQuery<Timeline>("timeline", { action: "show", minutes });
  const { on = false, coverage } = query.data ?? {};
  const save = async () => download("pbot-timeline.json", await read("timeline", { action: "export", minutes }));
  const turnOff = () => confirm(t.offTitle, t.offText, t.turnOff, () => write("timeline", { action: "off" }));
  const label = (count: number) => (count < 60 ? t.lastMinutes(count) : t.lastHours(count / 60));
  return (
    <div class="pane grow timeline">
      <Heading title={t.title} below={coverage?.since && !coverage.complete && t.since(moment(coverage.since))}>
        <select
          aria-label={t.window}
          value={minutes}
          onChange={(event) => setMinutes(Number(event.currentTarget.value))}
        >
          <Options options={WINDOW_MINUTES.map((count) => [String(count), label(count)])} />
        </select>
        {on && (
          <>
            <Button icon={Download} onClick={save}>
              {common.export}
            </Button>
            <Button onClick={turnOff}>{t.turnOff}</Button>
          </>
        )}
      </Heading>
      <Loaded query={query}>{(timeline) => <Recorded timeline={timeline} />}</Loaded>
    </div>
  );
}

export const timeline: View = { id: "timeline", icon: ChartGantt, title: () => t.title, Page };
