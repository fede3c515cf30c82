// The results that several views share, as far as the page uses them. `wit/` describes each field.

export interface Usage {
  uncachedInputTokens?: number | null;
  cacheReadTokens?: number | null;
  cacheWriteTokens?: number | null;
  outputTokens?: number | null;
  totalTokens?: number | null;
  modelCalls: number;
  unmeteredCalls: number;
}

export interface Route {
  provider: string;
  model: string;
}

export interface Specialist extends Route {
  agentId: string;
  name: string;
  state: "starting" | "busy" | "idle" | "stopped" | "error";
  activity: string;
  since: number;
  runner: string;
  scripted: boolean;
  usage: Usage;
  error?: string;
  cycle?: { state: string; error?: string };
}

export interface Batch {
  instruction: string;
  mode: "roundRobin" | "parallel";
  state: "running" | "paused" | "finished";
  rounds: number;
  published: number;
  reason?: string;
  usage: Usage;
}

export interface Team {
  teamId: string;
  name: string;
  brief: string;
  closed: boolean;
  lastSeq: number;
  activeCount: number;
  scripted: boolean;
  members: { agentId: string; name: string; role: string; state: Specialist["state"] }[];
  unresolved: { requestId: string; agentId: string; round: number; state: string; active: boolean }[];
  run?: Batch;
}

export interface Approval {
  approvalId: string;
  session: string;
  agentId: string;
  agentName: string;
  createdAt: number;
  kind: "approval" | "question" | "message";
  summary: string;
  /** A held message's text, with which its summary ends. */
  draft?: string;
}

export interface Status {
  host: string;
  release: string;
  workspaceRoot: string;
  sessionId: string;
  model: Route | null;
  modelError: string | null;
  python: { state: string; directory?: string; error?: string } | null;
  history: { organizing: boolean; pending: number | null; exchanges: number; usage: Usage; warnings: string[] };
  agents: Specialist[];
  teams: Team[];
  approvals: Approval[];
}

export const isWorking = ({ state }: { state: string }): boolean => state === "busy" || state === "starting";
