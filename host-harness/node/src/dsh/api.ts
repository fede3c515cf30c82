// The parts of dsh that the plugin uses. dsh passes plain objects, so it imports none of dsh's packages.
// Members marked 0.2 are looked for, and used where they exist.

import type { IncomingMessage, ServerResponse } from "node:http";

export type Block =
  | { type: "text" | "reasoning"; text: string }
  | { type: "image"; attachment: unknown }
  | { type: "tool-call"; id: string; name: string; arguments: string }
  | { type: "tool-result"; toolCallId: string; content: Block[]; isError: boolean };

export interface Message {
  id: string;
  role: "user" | "assistant" | "tool";
  content: Block[];
  source: { kind: string; [field: string]: unknown };
  /** 0.2 */
  toolCallId?: string;
  isError?: boolean;
}

export interface Selection {
  provider: string;
  model: string;
  reasoningEffort?: string;
}

export interface Header {
  cwd?: string;
  origin?: string;
}

export interface SessionEvent {
  type: string;
  data: { source?: Message["source"]; reason?: { kind: string } };
}

export interface Session {
  id: string;
  header: Header;
  events: readonly SessionEvent[];
  requestHeader?(): { config: Selection } | undefined;
  /** 0.2 */
  snapshotEvents?(): readonly SessionEvent[];
}

export interface Agent {
  id: string;
  session: Session;
  status: "idle" | "running";
  followup(message: Message): void;
  /** 0.2 */
  model?: { current(): Selection | undefined };
}

export interface Failure {
  code: string;
  message: string;
  status?: number;
  providerRetryAfterMs?: number;
}

export type Chunk =
  | { type: "block-start" | "reasoning-delta" | "tool-call-delta" }
  | { type: "text-delta"; text: string }
  | { type: "block-end"; index: number; block: Block }
  | {
      type: "usage";
      usage: { inputTokens: number; outputTokens: number; cacheReadTokens?: number; cacheWriteTokens?: number };
    }
  | { type: "finish"; reason: { kind: string; failure?: Failure }; replayState?: unknown };

export interface ModelInfo {
  context?: { contextWindow: number };
  reasoning?: { efforts: { id: string }[] };
}

export interface ToolSchema {
  name: string;
  description: string;
  parameters: { properties?: Record<string, unknown> };
}

export interface Execution {
  name: string;
  arguments: unknown;
  agent?: Agent;
  signal: AbortSignal;
}

export interface Invocation {
  agent: Agent;
  rawInput: string;
  attachments?: readonly Block[];
  signal: AbortSignal;
}

export type Step = { kind: "reject" } | { kind: "enter"; messages: Message[] };
export type Assembly = { variables: Record<string, string> };
export type Permission = { kind: "allow" | "ask" | "deny"; reason?: string };

interface Events {
  "agent/pre-step"(
    step: { agent: Agent; messages: Message[]; step: number; signal: AbortSignal },
    next: () => Promise<Step>,
  ): Promise<Step>;
  "agent/status"(change: { agent: Agent; status: Agent["status"] }): void;
  "agent/disposed"(change: { agent: Agent }): void;
  "session/event"(session: Session, event: SessionEvent): void;
  "tools/pre-execute"(execution: Execution, next: () => Promise<Permission>): Promise<Permission>;
  "system-prompt/assemble"(
    assembly: Assembly,
    scope: { agent?: Agent },
    next: () => Promise<Assembly>,
  ): Promise<Assembly>;
  "tools/change"(): void;
  "llm/adapters-updated"(): void;
}

/** Services that a profile may lack. */
interface Optional {
  agentDefaultModel: { currentSelection(): Selection | undefined };
  attachments: {
    saveImage(image: { data: Uint8Array; mediaType: string }): Promise<unknown>;
    readImage(attachment: unknown): Promise<{ data: Uint8Array; ref: { mediaType: string; name?: string } }>;
  };
  sessionPersistence: { list(): Promise<Header[]>; locate?(header: Header): { path: string } | undefined };
  userQuestions: {
    ask(request: object): Promise<{ answers: { selected: string[]; custom?: string }[] }>;
  };
  webServer: object;
}

/** What the web profile adds. */
interface WebContext {
  effect(start: () => () => void): void;
  connection: { trustedHosts?: readonly string[] };
  webServer: {
    register(route: {
      kind: "prefix";
      path: string;
      handler(request: IncomingMessage, response: ServerResponse): Promise<void>;
    }): () => void;
  };
}

export interface Context {
  inject(services: ["webServer", "connection"], start: (context: WebContext) => void): void;
  on<Name extends keyof Events>(name: Name, listener: Events[Name]): void;
  get<Name extends keyof Optional>(name: Name): Optional[Name] | undefined;
  effect(start: () => () => Promise<void>): void;
  logger: { warn(format: string, ...values: unknown[]): void };
  sessions: { flush(session: Session): Promise<unknown> };
  systemPrompt: { section(section: { name: string; order: number; text: string }): void };
  commands: {
    register(command: {
      name: string;
      description: string;
      input: { hint: string; images: boolean };
      handler(call: Invocation): Promise<{ kind: string; text: string }>;
    }): void;
  };
  llm: {
    listProviders(): { id: string }[];
    listModels(provider: string): Promise<{ id: string }[]>;
    resolveModelInfo(provider: string, model: string): Promise<ModelInfo>;
    stream(request: object): AsyncIterable<Chunk>;
  };
  tools: {
    schemas(agent: Agent): ToolSchema[];
    execute(call: Execution & { callId: string }): Promise<{ isError: boolean; content: Block[] }>;
    register(tool: {
      name: string;
      output: { schema: object; render(input: unknown, value: string): Block[] };
      execute(input: unknown, execution: Execution): Promise<string>;
    }): void;
  };
}
