// The further parts of dsh that the pi entries use.

import type { Agent, Context, Message, Selection, Session } from "../api.ts";

export interface Request extends Partial<Selection> {
  reasoningEffort?: string;
}

export interface LoopSession extends Session {
  header: Session["header"] & { parentSession?: string };
  deriveMessages(): Message[];
  append(type: string, data: object, options?: { surfaceOp: "append"; sourceEventSeqs: number[] }): { seq: number };
}

/** How a step ends its turn. With none, the turn goes on. */
export type StepEnd = { kind: "completed" | "max-tokens" } | null;

/** An agent from dsh's own factory. `step` is one model call and its tool calls. */
export interface LoopAgent extends Agent {
  session: LoopSession;
  options: Request;
  phase: { turn: number; step: number; abort: AbortController };
  dispatch: { waterfall(name: "agent/request", at: object, last: () => Promise<Request>): Promise<Request> };
  step?(): Promise<StepEnd>;
  cancel(cause: { kind: string }, options: { keepInbox: boolean }): void;
  whenIdle(): Promise<void>;
}

export interface Delegation {
  prompt: Message["content"];
  parent: LoopAgent;
  signal: AbortSignal;
  agentOptions?: Request;
}

export type PiContext = Context & {
  on(name: "agent/created", listener: (change: { agent: LoopAgent }) => void): void;
  get(name: "sandboxPolicy"): { resolve(request: { session: Session }): { mode: string } } | undefined;
  agents: { list(): LoopAgent[]; get(id: string): LoopAgent | undefined };
  subagents: {
    registerProvider(provider: {
      name: string;
      capabilities: Record<"outputSchema" | "depthLimit" | "toolFilter" | "persona", boolean>;
      inheritsParentContext: boolean;
      start(request: Delegation): Promise<object>;
    }): void;
  };
};
