// The lanes, their axis, and moving about in time.

import { Maximize2, ZoomIn, ZoomOut } from "lucide-preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { preciseDuration, timeOfDay } from "../../lib/format.ts";
import { Button, Card } from "../../ui/basics.tsx";
import { Check } from "../../ui/dialog.tsx";
import { type Frame, Marks, ROW } from "./marks.tsx";
import { inOrder, Scale } from "./scale.ts";
import type { Span, Timeline } from "./types.ts";
import { type Namer, t } from "./words.ts";

const MIN_SPAN_MS = 50;
const TICK_PX = 110;
const MARGIN_PX = 10;
const SPARE_ROWS = 4;
const LEGEND = ["turn", "tool", "request", "reply", "open"] as const;

/** The part of a scrolling element that is in sight. */
function useSight() {
  const element = useRef<HTMLElement>(null);
  const [sight, setSight] = useState({ top: 0, width: 0, height: 0 });
  const measure = () => {
    const { scrollTop = 0, clientWidth = 0, clientHeight = 0 } = element.current ?? {};
    setSight({ top: scrollTop, width: clientWidth, height: clientHeight });
  };
  useLayoutEffect(() => {
    const observer = new ResizeObserver(measure);
    observer.observe(element.current as Element);
    return () => observer.disconnect();
  }, []);
  return { element, measure, ...sight };
}

export function Swimlanes({ timeline, name }: { timeline: Timeline; name: Namer }) {
  const [skipsQuiet, setSkipsQuiet] = useState(true);
  // As times, so that it stays put while the timeline grows. With none, everything is shown.
  const [zoomed, setZoomed] = useState<Span>();
  const [pointedAt, setPointedAt] = useState<string>();
  const scale = useMemo(() => new Scale(timeline, skipsQuiet), [timeline, skipsQuiet]);
  const lanes = useMemo(() => inOrder(timeline), [timeline]);
  const rows = useMemo(() => new Map(lanes.map(({ id }, row) => [id, row])), [lanes]);
  const sight = useSight();
  const draggedFrom = useRef<number | undefined>(undefined);

  const namesWidth = sight.width < 560 ? 88 : 148;
  const width = Math.max(4 * MARGIN_PX, sight.width - namesWidth);
  const whole = Math.max(scale.length, MIN_SPAN_MS);
  const [left, right] = zoomed ? [scale.place(zoomed[0]), scale.place(zoomed[1])] : [0, whole];
  const perPixel = (right - left) / (width - 2 * MARGIN_PX);
  const show = (start: number, span: number) => {
    const first = Math.max(0, Math.min(start, whole - span));
    setZoomed(span >= whole ? undefined : [scale.time(first), scale.time(first + span)]);
  };
  const pan = (pixels: number) => show(left + pixels * perPixel, right - left);
  const zoom = (factor: number, at = 0.5) => {
    const span = Math.max(MIN_SPAN_MS, (right - left) / factor);
    show(left + (right - left - span) * at, span);
  };

  const onWheel = (event: WheelEvent) => {
    const offset = event.clientX - (event.currentTarget as Element).getBoundingClientRect().left - namesWidth;
    if (event.ctrlKey || event.metaKey) zoom(1.01 ** -Math.max(-40, Math.min(event.deltaY, 40)), offset / width);
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX);
    else return;
    event.preventDefault();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const act = {
      ArrowLeft: () => pan(-width / 5),
      ArrowRight: () => pan(width / 5),
      "+": () => zoom(2),
      "=": () => zoom(2),
      "-": () => zoom(0.5),
      "0": () => setZoomed(undefined),
    }[event.key];
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act();
  };
  const onPointerMove = ({ buttons, clientX }: PointerEvent) => {
    if (buttons === 1 && draggedFrom.current !== undefined) pan(draggedFrom.current - clientX);
    draggedFrom.current = buttons === 1 ? clientX : undefined;
  };
  const onPointerOver = ({ target }: PointerEvent) => {
    draggedFrom.current = undefined;
    setPointedAt((target as Element).closest(".turn, .tool, g")?.querySelector("title")?.textContent ?? undefined);
  };

  const firstRow = Math.max(0, Math.floor(sight.top / ROW) - SPARE_ROWS);
  const shown = lanes.slice(firstRow, Math.ceil((sight.top + sight.height) / ROW) + SPARE_ROWS);
  const inSight = new Set(shown.map(({ id }) => id));
  const frame: Frame = {
    width,
    name,
    x: (time) => MARGIN_PX + (scale.place(time) - left) / perPixel,
    y: (lane) => ((rows.get(lane) ?? 0) + 0.5) * ROW,
    isInSight: (lane) => inSight.has(lane),
  };
  const { x, y } = frame;
  const [height, ticks] = [lanes.length * ROW, scale.ticks([left, right], TICK_PX * perPixel)];
  return (
    <Card
      title={t.lanes}
      aside={
        <div class="actions">
          <Check checked={skipsQuiet} onChange={setSkipsQuiet}>
            {t.skip}
          </Check>
          <Button icon={ZoomOut} label={t.zoomOut} onClick={() => zoom(0.5)} />
          <Button icon={ZoomIn} label={t.zoomIn} onClick={() => zoom(2)} />
          <Button icon={Maximize2} label={t.fit} onClick={() => setZoomed(undefined)} />
        </div>
      }
    >
      <section
        class="swimlanes"
        ref={sight.element}
        aria-label={t.lanes}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard scrolls, pans and zooms it
        tabIndex={0}
        style={{ "--names": `${namesWidth}px` }}
        {...{ onScroll: sight.measure, onWheel, onKeyDown, onPointerMove, onPointerOver }}
      >
        <div class="axis">
          <svg width={width} height={24} aria-hidden="true">
            {ticks.times.map((time) => (
              <text key={time} x={x(time) + 3} y={16}>
                {x(time) < width - 70 && timeOfDay(time, ticks.step < 1000)}
              </text>
            ))}
          </svg>
        </div>
        <div class="lanes" style={{ height: `${height}px` }}>
          {shown.map(({ id }) => (
            <div class="lane" key={id} style={{ top: `${y(id) - ROW / 2}px`, height: `${ROW}px` }}>
              <div class="clip" title={name(id)}>
                {name(id)}
              </div>
            </div>
          ))}
          <svg width={width} height={height} role="img" aria-label={t.lanes}>
            <path class="grid" d={ticks.times.map((time) => `M${x(time)} 0V${height}`).join("")} />
            {scale.gaps
              .filter(([start, end]) => x(end) > 0 && x(start) < width)
              .map(([start, end]) => (
                <g class="gap" key={start}>
                  <title>{t.skipped(preciseDuration(end - start))}</title>
                  <rect x={x(start)} width={x(end) - x(start)} height={height} />
                </g>
              ))}
            <Marks timeline={timeline} frame={frame} />
          </svg>
        </div>
      </section>
      <ul class="legend small">
        {LEGEND.map((kind) => (
          <li key={kind}>
            <i class={`key-${kind}`} />
            {t[kind]}
          </li>
        ))}
      </ul>
      <p class="muted small">{pointedAt ?? t.help}</p>
    </Card>
  );
}
