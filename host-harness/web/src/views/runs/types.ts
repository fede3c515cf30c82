// A workflow's run, as `workflow runs` and `workflow show` give it.

import type { Usage } from "../../lib/types.ts";

export interface RunBrief {
  id: string;
  squadName: string;
  task: string;
  status: string;
  startedAt: number;
  endedAt?: number;
  usage: Usage;
  error?: string;
  retryOf?: string;
}

export interface RunPage {
  runs: RunBrief[];
  nextBefore: number | null;
}

export interface Step {
  agentId: string;
  agentName: string;
  status: string;
  output: string;
  handoff?: { summary: string; deliverables: string[]; risks: string[]; changedFiles: string[] };
  error?: string;
  warning?: string;
  usage?: Usage;
  attemptUsage?: { provider: string; model: string; childId: string }[];
  reusedFrom?: string;
}

export interface Round {
  round: number;
  approved: boolean;
  feedback: string;
  warning?: string;
  reviewer: Step;
  repair?: Step;
}

export interface Run extends RunBrief {
  members: Step[];
  plan?: {
    decision: string;
    reason: string;
    summary: string;
    warning?: string;
    usage?: Usage;
    memberOrder: string[];
    assignments: { agentId: string; task: string; dependsOn: string[] }[];
  };
  quality?: { rounds: Round[] };
  notes: string[];
  scripted: boolean;
}

export const isActive = ({ status }: { status: string }): boolean => status === "planning" || status === "running";
