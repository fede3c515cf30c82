// What `timeline show` gives. Times are in milliseconds.

export type Span = [start: number, end: number];

export interface Lane {
  id: string;
  name: string;
  kind: string;
}

export interface Turn {
  lane: string;
  start: number;
  end: number;
  state: string;
  lost: boolean;
  tools: { name: string; start: number; end: number; ok: boolean | null }[];
}

export interface Exchange {
  id: string;
  from: string;
  to: string;
  sentAt: number;
  endedAt: number;
  /** Absent for a message that expects no answer. */
  state: string | null;
}

export interface Edge {
  from: string;
  to: string;
  requests: number;
  unanswered: number;
  medianMs: number | null;
  maxMs: number | null;
  totalWaitMs: number;
}

export interface Timeline {
  on: boolean;
  from: number;
  to: number;
  lanes: Lane[];
  turns: Turn[];
  rounds: { lane: string; runId: string; round: number | null; start: number; end: number }[];
  exchanges: Exchange[];
  edges: Edge[];
  utilization: { lane: string; busyMs: number; modelMs: number; toolMs: number; idleMs: number }[];
  active: Span[];
  coverage: { since: number | null; complete: boolean };
  truncated: boolean;
}
