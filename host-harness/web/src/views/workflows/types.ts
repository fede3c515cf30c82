// Saved members and workflows, in the form that recipes give them.

import { ofType, useQuery } from "../../lib/query.ts";
import type { Route } from "../../lib/types.ts";

export interface Member extends Route {
  id: string;
  name: string;
  systemPrompt: string;
  fallbackProvider?: string;
  fallbackModel?: string;
  runner?: string;
  maxTokens?: number;
  toolScope?: { allow?: string[]; deny?: string[] };
}

export interface Workflow {
  id: string;
  name: string;
  members: string[];
  collabNote?: string;
  executionOrder?: string[];
  leaderAgentId?: string;
  qualityGate?: { reviewerAgentId: string; repairAgentId: string; maxRounds: number; criteria?: string };
  [setting: string]: unknown;
}

export interface Choice {
  state: "team" | "solo" | "inherited";
  workflowId?: string;
}

export type Modes = Record<"next" | "session" | "project", Choice>;

export const useModes = () => useQuery<Modes>("workflow", { action: "mode" }, ofType("request"));

/** As provider and model, stands for the model of whoever runs the workflow. */
export const SESSION_MODEL = "default";
