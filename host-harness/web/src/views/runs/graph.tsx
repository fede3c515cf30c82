// A plan as a graph: a layer for each depth, and an arrow for each dependency. It runs to the right, or downwards
// where that fits better. `x` is along the layers and `y` across them, either way.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Badge, stateName, toneOf } from "../../ui/basics.tsx";
import { t } from "./words.ts";

const [WIDTH, HEIGHT, GAP_X, GAP_Y] = [140, 60, 44, 20];

/** A node's size along the layers and across them. */
type Size = readonly [number, number];

export interface Node {
  id: string;
  name: string;
  state: string;
  dependsOn: string[];
}

type Placed = Node & { x: number; y: number };

/** `nodes` come after all that they depend on. */
function place(nodes: Node[], [along, across]: Size) {
  const depths = new Map<string, number>();
  const columns: Node[][] = [];
  for (const node of nodes) {
    const depth = Math.max(0, ...node.dependsOn.map((id) => (depths.get(id) ?? -1) + 1));
    depths.set(node.id, depth);
    columns[depth] = [...(columns[depth] ?? []), node];
  }
  const rows = Math.max(...columns.map(({ length }) => length));
  const placed = columns.flatMap((column, depth) =>
    column.map((node, row) => ({
      ...node,
      x: depth * (along + GAP_X),
      y: (row + (rows - column.length) / 2) * (across + GAP_Y) + GAP_Y / 2,
    })),
  );
  return { placed, long: columns.length * (along + GAP_X) - GAP_X, broad: rows * (across + GAP_Y) };
}

/** One that passes other columns runs in a gap between their nodes. */
function arrow(from: Placed, to: Placed, all: Placed[], [along, across]: Size): string {
  const bend = (x: number, y: number, nextY: number) =>
    `C${x + GAP_X / 2} ${y} ${x + GAP_X / 4} ${nextY} ${x + GAP_X - 8} ${nextY}`;
  let [x, y] = [from.x + along, from.y + across / 2];
  let path = `M${x} ${y}`;
  for (; x + GAP_X < to.x; x += GAP_X + along) {
    const blocker = all.find(
      (node) => node.x === x + GAP_X && Math.abs(node.y + across / 2 - y) < (across + GAP_Y) / 2,
    );
    const lane = blocker ? blocker.y + (to.y < blocker.y ? 2 - GAP_Y / 2 : across + GAP_Y / 2 - 2) : y;
    path += `${bend(x, y, lane)}H${x + GAP_X + along}`;
    y = lane;
  }
  return `${path}${bend(x, y, to.y + across / 2)}h6`;
}

export function Graph({ nodes, current, onChoose }: { nodes: Node[]; current?: string; onChoose(id: string): void }) {
  const [element, [room, setRoom]] = [useRef<HTMLDivElement>(null), useState(Infinity)];
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setRoom(entry?.contentRect.width ?? Infinity));
    if (element.current) observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  const [rightwards, downwards] = [place(nodes, [WIDTH, HEIGHT]), place(nodes, [HEIGHT, WIDTH])];
  const isDown = rightwards.long > Math.max(room, downwards.broad);
  const turned = (x: number, y: number): Size => (isDown ? [y, x] : [x, y]);
  const { placed, long, broad } = isDown ? downwards : rightwards;
  const box = (x: number, y: number, [width, height]: Size) => {
    const [left, top] = turned(x, y);
    return { left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${height}px` };
  };
  const sources = (node: Node) => placed.filter(({ id }) => node.dependsOn.includes(id));
  const describe = (node: Node) => {
    const names = sources(node).map(({ name }) => name);
    return [node.name, stateName(node.state), names.length > 0 && t.after(names.join(", "))].filter(Boolean).join(", ");
  };
  return (
    <div class="graph" ref={element}>
      <div style={box(0, 0, turned(long, broad))}>
        <svg aria-hidden="true">
          <marker id="arrow" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="5" markerHeight="5" orient="auto">
            <path d="M0 0 8 4 0 8z" fill="currentColor" />
          </marker>
          {placed.flatMap((to) =>
            sources(to).map((from) => (
              <path
                key={`${from.id} ${to.id}`}
                d={arrow(from, to, placed, turned(WIDTH, HEIGHT))}
                transform={isDown ? "matrix(0 1 1 0 0 0)" : undefined}
                marker-end="url(#arrow)"
              />
            )),
          )}
        </svg>
        {placed.map((node) => (
          <button
            key={node.id}
            type="button"
            class={`node ${toneOf(node.state)}`}
            style={box(node.x, node.y, [WIDTH, HEIGHT])}
            aria-label={describe(node)}
            aria-pressed={node.id === current}
            onClick={() => onChoose(node.id)}
          >
            <strong class="clip">{node.name}</strong> <Badge state={node.state} />
          </button>
        ))}
      </div>
    </div>
  );
}
