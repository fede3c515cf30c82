// What is drawn on the lanes. Only what is in sight is made.

import { preciseDuration as lasting, timeOfDay } from "../../lib/format.ts";
import { stateName, toneOf } from "../../ui/basics.tsx";
import type { Exchange, Timeline, Turn } from "./types.ts";
import { type Namer, t } from "./words.ts";

export const ROW = 32;
const BAR = 16;
/** A wait is labelled only where its label fits. */
const MIN_LABELLED_PX = 70;

export interface Frame {
  width: number;
  x(time: number): number;
  /** The middle of a lane. */
  y(lane: string): number;
  isInSight(lane: string): boolean;
  name: Namer;
}

const about = (...parts: unknown[]) => <title>{parts.filter(Boolean).join(" · ")}</title>;

/** Its place in the frame. At a deep zoom the rest would be millions of pixels wide. */
function box({ x, width }: Frame, start: number, end: number) {
  const [left, right] = [Math.max(x(start), -20), Math.min(x(end), width + 20)];
  return { x: left, width: Math.max(2, right - left) };
}

function TurnBar({ turn: { lane, start, end, state, lost, tools }, frame }: { turn: Turn; frame: Frame }) {
  const [y, name] = [frame.y(lane), frame.name(lane)];
  return (
    <>
      <rect class={`turn ${toneOf(state)}`} {...box(frame, start, end)} y={y - BAR / 2} height={BAR} rx={3}>
        {about(name, t.turn, timeOfDay(start), lasting(end - start), stateName(state), lost && t.lost)}
      </rect>
      {tools.map((tool) => (
        <rect
          class={`tool ${tool.ok === false ? "bad" : ""}`}
          {...box(frame, tool.start, tool.end)}
          y={y - 4}
          height={8}
          rx={1}
        >
          {about(name, tool.name, lasting(tool.end - tool.start), tool.ok === false && stateName("failed"))}
        </rect>
      ))}
    </>
  );
}

function Arrows({ exchange: { from, to, sentAt, endedAt, state }, frame }: { exchange: Exchange; frame: Frame }) {
  const [asker, asked, pair] = [frame.y(from), frame.y(to), `${frame.name(from)} → ${frame.name(to)}`];
  const arrow = (time: number, start: number, end: number) => {
    const way = Math.sign(end - start);
    return `M${frame.x(time)} ${start}V${end - (way * BAR) / 2}m-3 ${-5 * way}l3 ${5 * way}l3 ${-5 * way}`;
  };
  const [wait, { x, width }] = [lasting(endedAt - sentAt), box(frame, sentAt, endedAt)];
  const isOpen = state === "running";
  return (
    <g class={`exchange ${state ? toneOf(state) : "plain"}`}>
      {about(
        pair,
        state ? t.request : t.message,
        timeOfDay(sentAt),
        state && (isOpen ? t.waiting(wait) : `${wait} · ${stateName(state)}`),
      )}
      <path class={state ? "request" : "post"} d={arrow(sentAt, asker, asked)} />
      {state && <path class={isOpen ? "open" : "wait"} d={`M${x} ${asked + BAR / 2 + 2}h${width}`} />}
      {state && !isOpen && <path class="reply" d={arrow(endedAt, asked, asker)} />}
      {state && width >= MIN_LABELLED_PX * (isOpen ? 2 : 1) && (
        <text class={isOpen ? "open" : ""} x={Math.min(x + width, frame.width) - 5} y={asked + 4} text-anchor="end">
          {isOpen ? t.waiting(wait) : wait}
        </text>
      )}
    </g>
  );
}

export function Marks({ timeline: { turns, rounds, exchanges }, frame }: { timeline: Timeline; frame: Frame }) {
  const { x, y, width, isInSight, name } = frame;
  const crosses = (start: number, end: number) => x(end) >= 0 && x(start) <= width;
  return (
    <>
      {rounds
        .filter(({ lane, start, end }) => isInSight(lane) && crosses(start, end))
        .map(({ lane, round, start, end }) => {
          const [place, label] = [box(frame, start, end), round === null ? t.run : t.round(round)];
          const bend = Math.min(5, place.width / 3);
          const bracket = (at: number, way: number) => `M${at + way * bend} ${y(lane) - 10}q${-2 * way * bend} 10 0 20`;
          return (
            <g class="bracket">
              {about(name(lane), label, lasting(end - start))}
              <rect {...place} y={y(lane) - 10} height={20} rx={8} />
              <path d={bracket(place.x, 1) + bracket(place.x + place.width, -1)} />
              {place.width >= MIN_LABELLED_PX && (
                <text x={place.x + place.width / 2} y={y(lane) + 4} text-anchor="middle">
                  {label}
                </text>
              )}
            </g>
          );
        })}
      {turns
        .filter(({ lane, start, end }) => isInSight(lane) && crosses(start, end))
        .map((turn) => (
          <TurnBar turn={turn} frame={frame} />
        ))}
      {exchanges
        .filter(({ from, to, sentAt, endedAt }) => (isInSight(from) || isInSight(to)) && crosses(sentAt, endedAt))
        .map((exchange) => (
          <Arrows key={exchange.id} exchange={exchange} frame={frame} />
        ))}
    </>
  );
}
