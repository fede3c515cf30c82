// Where a time is drawn, and in what order the lanes come.

import type { Lane, Span, Timeline } from "./types.ts";

/** Each quiet stretch is drawn as this part of the active time, and all of them as no more than `ALL_GAPS`. */
const ONE_GAP = 0.03;
const ALL_GAPS = 0.3;
const TICK_SECONDS = [
  0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 21_600,
];

/** Reads a rising line through the points (`from`, `to`), which goes on at a slope of one past each end. */
function interpolate(from: number[], to: number[], value: number): number {
  let [low, high] = [0, from.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if ((from[middle] as number) <= value) low = middle;
    else high = middle;
  }
  const [a = 0, b, c = 0, d = 0] = [from[low], from[high], to[low], to[high]];
  return c + (value - a) * (b === undefined || value < a ? 1 : (d - c) / (b - a));
}

/** Times to places and back. Within a stretch, one unit of place is a millisecond. */
export class Scale {
  readonly stretches: Span[];
  readonly gaps: Span[] = [];
  readonly #times: number[] = [];
  readonly #places: number[] = [];

  constructor({ active, exchanges, from, to }: Timeline, skipsQuiet: boolean) {
    // An open request is drawn up to the present, even if nobody is at work.
    const present: Span[] = exchanges.some(({ state }) => state === "running") ? [[to, to]] : [];
    this.stretches = skipsQuiet && active.length > 0 ? [...active, ...present] : [[from, to]];
    const total = this.stretches.reduce((sum, [start, end]) => sum + end - start, 0);
    const gap = Math.max(1, total * Math.min(ONE_GAP, ALL_GAPS / this.stretches.length));
    for (const [start, end] of this.stretches) {
      const last = this.#times.at(-1) ?? start;
      if (start - last > gap) this.gaps.push([last, start]);
      const place = this.length + Math.min(gap, start - last);
      this.#times.push(start, end);
      this.#places.push(place, place + end - start);
    }
  }

  get length(): number {
    return this.#places.at(-1) ?? 0;
  }

  place(time: number): number {
    return interpolate(this.#times, this.#places, time);
  }

  time(place: number): number {
    return interpolate(this.#places, this.#times, place);
  }

  /** Round times between two places, at least `room` apart, and their step. */
  ticks([left, right]: Span, room: number): { times: number[]; step: number } {
    const step = 1000 * (TICK_SECONDS.find((seconds) => seconds * 1000 >= room) ?? 43_200);
    const times: number[] = [];
    const offer = (time: number) => {
      if (this.place(time) - this.place(times.at(-1) ?? -Infinity) >= room) times.push(time);
    };
    for (const stretch of this.stretches) {
      const [start, end] = [Math.max(stretch[0], this.time(left)), Math.min(stretch[1], this.time(right))];
      const first = Math.ceil(start / step) * step;
      if (start <= end && first > end) offer(start);
      for (let time = first; time <= end; time += step) offer(time);
    }
    return { times, step };
  }
}

/** Each lane under the one that first asked it something, so that most arrows are short. */
export function inOrder({ lanes, exchanges }: Timeline): Lane[] {
  const askers = new Map<string, string>();
  for (const { from, to, state } of exchanges) if (state && !askers.has(to)) askers.set(to, from);
  const asked = new Map<string | undefined, Lane[]>();
  for (const lane of lanes) asked.set(askers.get(lane.id), [...(asked.get(askers.get(lane.id)) ?? []), lane]);
  const ordered = new Set<Lane>();
  const visit = (lane: Lane) => {
    if (ordered.has(lane)) return;
    ordered.add(lane);
    asked.get(lane.id)?.forEach(visit);
  };
  [...(asked.get(undefined) ?? []), ...lanes].forEach(visit);
  return [...ordered];
}
