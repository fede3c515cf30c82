// A host's main session as a coordinator. The engine's `inbox` command decides what it is told, and when.

import { randomUUID } from "node:crypto";
import { statSync } from "node:fs";
import { catalog } from "../catalog.ts";
import type { CallOptions, Change, Engine } from "../engine.ts";
import { messageOf, PbotError } from "../errors.ts";
import type { Caller } from "../validate.ts";
import { type Attachment, withAttachments } from "./attachments.ts";
import { commands, help, parse } from "./words.ts";
import type { Workspace } from "./workspace.ts";

/** A message for the main model. The host saves the receipts with it. */
export interface Notices {
  text: string;
  receipts: string[];
}

export interface Approval {
  approvalId: string;
  session: string;
  agentName: string;
  kind: "approval" | "question" | "message";
  summary: string;
  /** A held message's text, with which its summary ends. */
  draft?: string;
  state: string;
}

export interface Decision {
  action: "approve" | "reject";
  answer?: string;
  /** What to send in place of a held message. */
  text?: string;
}

/** What is asked, with the person's own wording in place of a held message's. */
export function summaryWith({ summary, draft = "" }: Approval, text: string | undefined): string {
  return text === undefined ? summary : summary.slice(0, summary.length - draft.length) + text;
}

/** What a host tells of one of its main sessions. */
export interface Session {
  id: string;
  /** Nobody is there to ask. */
  unattended: boolean;
  /** Its model and effort. Once this resolves, the lent `Model` can describe them. */
  model(): Promise<Pick<Caller, "model" | "thinking">>;
  isIdle(): boolean;
  /** The receipts in its saved log. */
  receipts(): Promise<string[]>;
  /** Starts a turn. */
  wake(notices: Notices): void;
  /** Asks the person. Nothing means that they put it off. */
  ask(approval: Approval, signal: AbortSignal): Promise<Decision | undefined>;
  /** Its own file, once all so far is in it. */
  log(): Promise<string | undefined>;
  /** The files of every main session that the host has had in this workspace. */
  logs(): Promise<string[]>;
}

/** What the engine did with a person's message. */
interface Routed {
  /** A workflow run that must end before the main model answers. */
  runId?: string | null;
  note?: string | null;
}

export interface Answer {
  text: string;
  succeeded: boolean;
}

const explain = (cause: unknown): string => (cause instanceof PbotError ? `${cause.code}: ` : "") + messageOf(cause);

/** Only `call` and `tool` ever reject: a fault in pbot must not reach the host. */
export class Coordinator {
  readonly workspace: Workspace;
  readonly #session: Session;
  readonly #dialogs = new Map<string, AbortController>();
  /** Each log's size and time when it was last archived. */
  readonly #archived = new Map<string, string>();
  readonly #warned = new Set<string>();
  #queue: Promise<unknown> = Promise.resolve();
  /** A person's latest message, and the engine that has been told of it. */
  #prompt: { text?: string; toldTo?: Engine } | undefined;
  /** The workflow run that must end before the main model answers. */
  #awaitedRun: string | undefined;
  /** The engine whose undecided approvals have been put to the person. */
  #askedFor: Engine | undefined;
  #role: string | undefined;
  #isClosed = false;

  constructor(workspace: Workspace, session: Session) {
    this.workspace = workspace;
    this.#session = session;
    workspace.listeners.add(this.#onChange);
  }

  /** Runs what follows `/pbot`. */
  async command(line: string, signal?: AbortSignal, attachments: Attachment[] = []): Promise<Answer> {
    try {
      const guide = help(line);
      if (guide) return { text: guide, succeeded: true };
      const parsed = parse(line);
      const options = { signal, wantText: !parsed.asJson, typed: typeof parsed.input !== "string" };
      const { json, text, succeeded } = await withAttachments(parsed, attachments, (input) =>
        this.call(parsed.name, input, options),
      );
      return { text: text ?? JSON.stringify(JSON.parse(json), undefined, 2), succeeded };
    } catch (cause) {
      return { text: explain(cause), succeeded: false };
    }
  }

  /** Runs a person's command. */
  async call(name: string, input: object | string, options?: CallOptions) {
    if (!commands.some((command) => command.name === name)) throw new PbotError("USAGE", `unknown command ${name}`);
    if (this.#prompt && (this.#prompt.toldTo?.hasYielded ?? true)) {
      // Without its text: the main model has had that message, so no workflow may take it now.
      this.#prompt = {};
      await this.#tellPrompt(await this.#open());
    }
    return this.#call("human", name, input, options);
  }

  /** Runs the main model's call of a command's tool. */
  async tool(name: string, input: unknown, signal?: AbortSignal): Promise<string> {
    try {
      await this.#tellPrompt(await this.#open());
      return (await this.#call("coordinator", name, input as object, { signal })).json;
    } catch (cause) {
      throw new Error(explain(cause));
    }
  }

  /**
   * A person wrote to the main model. Gives what to put beside that, or "held" if a workflow has taken the message and
   * `awaitWorkflow` must come first. A message that only steers a turn has no `text`, and so goes to no workflow.
   */
  async prompted(text: string | undefined): Promise<Notices | "held" | undefined> {
    const routed = await this.#inTurn(async () => {
      const engine = await this.#openIfUsed();
      this.#prompt = { text };
      return this.#tellPrompt(engine);
    });
    const { runId, note } = routed ?? {};
    this.#awaitedRun = runId ?? undefined;
    if (runId) return "held";
    const notices = await this.notices();
    return note ? { text: `${note}\n\n${notices?.text ?? ""}`.trim(), receipts: notices?.receipts ?? [] } : notices;
  }

  /** Gives the notice of the run that took the message, once that has ended. Aborting stops the run. */
  async awaitWorkflow(signal: AbortSignal | undefined): Promise<Notices | undefined> {
    const runId = this.#awaitedRun;
    const act = (action: string, options?: CallOptions) => this.#call("human", "workflow", { action, runId }, options);
    await act("wait", { signal })
      .catch((cause) => (signal?.aborted ? act("stop") : Promise.reject(cause)))
      .catch(this.#report);
    return signal?.aborted ? undefined : this.notices();
  }

  /** For the main model's system prompt. */
  async role(): Promise<string> {
    await this.#inTurn(async () => {
      if (await this.#openIfUsed()) this.#role = (await this.#inbox<{ text: string }>({ action: "role" }))?.text;
    });
    return this.#role ?? catalog.coordinatorRole;
  }

  answered(): Promise<unknown> {
    return this.#inTurn(async () => {
      if (!this.workspace.current) return;
      const log = await this.#session.log();
      await this.#archive(log ? [log] : []);
      await this.#call("human", "inbox", { action: "answered" });
    });
  }

  aborted(): Promise<unknown> {
    return this.#inTurn(() => {
      this.#prompt = this.#awaitedRun = undefined;
      return this.#inbox({ action: "aborted" });
    });
  }

  /** What to put before the main model's next step. */
  notices(): Promise<Notices | undefined> {
    return this.#inTurn(() => this.#unsaved());
  }

  /** Wakes the main model, if it is idle and the engine says so. */
  review(): Promise<unknown> {
    return this.#inTurn(async () => {
      if (!this.#session.isIdle() || !(await this.#unsaved())) return;
      const notices = await this.#fetch(true);
      if (notices && !this.#isClosed && this.#session.isIdle()) this.#session.wake(notices);
    });
  }

  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.workspace.listeners.delete(this.#onChange);
    for (const dialog of this.#dialogs.values()) dialog.abort();
    await this.#inbox({ action: "closed" }).catch(this.#report);
  }

  async #open(): Promise<Engine> {
    if (this.#isClosed) throw new PbotError("UNAVAILABLE", "this session has closed");
    const engine = await this.workspace.open();
    if (this.#askedFor !== engine) this.#askAgain(engine).catch(this.#report);
    return engine;
  }

  /** An approval outlasts a restart, and its dialog does not. */
  async #askAgain(engine: Engine): Promise<void> {
    this.#askedFor = engine;
    const { json } = await engine.call(this.#caller("human"), "approval", { action: "list" });
    const approvals: Approval[] = JSON.parse(json).approvals;
    await Promise.all(approvals.filter(({ session }) => session === this.#session.id).map((one) => this.#decide(one)));
  }

  /** Leaves alone a folder where pbot was never used, and one that another process holds. */
  async #openIfUsed(): Promise<Engine | undefined> {
    return this.workspace.hasStore ? this.#open().catch(unlessOwned) : undefined;
  }

  #caller(role: Caller["role"]): Caller {
    return { session: this.#session.id, role, unattended: this.#session.unattended };
  }

  async #call(role: Caller["role"], name: string, input: object | string, options: CallOptions = {}) {
    const caller = { ...this.#caller(role), ...(await this.#session.model()), callId: randomUUID() };
    if (name === "history") await this.#archive(await this.#session.logs(), options.signal);
    return (await this.#open()).call(caller, name, input, options);
  }

  /** The engine reads each host's own files, so all that it needs is the names of those that have changed. */
  async #archive(logs: string[], signal?: AbortSignal): Promise<void> {
    const changed = logs.flatMap((path) => {
      const found = statSync(path, { throwIfNoEntry: false });
      const stamp = `${found?.size} ${found?.mtimeMs}`;
      return found && this.#archived.get(path) !== stamp ? [{ path, stamp }] : [];
    });
    if (changed.length === 0) return;
    const input = { action: "import", paths: changed.map(({ path }) => path) };
    const { json } = await (await this.#open()).call(this.#caller("human"), "history", input, { signal });
    for (const warning of JSON.parse(json).warnings) {
      if (!this.#warned.has(warning)) this.#report(warning);
      this.#warned.add(warning);
    }
    for (const { path, stamp } of changed) this.#archived.set(path, stamp);
  }

  async #tellPrompt(engine: Engine | undefined): Promise<Routed | undefined> {
    if (!engine || !this.#prompt || this.#prompt.toldTo === engine) return undefined;
    const input = { action: "prompted", text: this.#prompt.text?.toWellFormed() };
    // The text is given once, so that an engine that is opened again starts no second run for it.
    this.#prompt = { toldTo: engine };
    const caller = { ...this.#caller("human"), ...(await this.#session.model()) };
    return JSON.parse((await engine.call(caller, "inbox", input)).json);
  }

  async #inbox<T>(input: object): Promise<T | undefined> {
    const reply = await this.workspace.current?.call(this.#caller("human"), "inbox", input);
    return reply && JSON.parse(reply.json);
  }

  async #fetch(idle: boolean): Promise<Notices | undefined> {
    const notices = await this.#inbox<Notices>({ action: "fetch", idle });
    return notices?.receipts.length ? notices : undefined;
  }

  /** Shows the engine the receipts that the log already has, and returns what is left. */
  async #unsaved(): Promise<Notices | undefined> {
    for (let notices = await this.#fetch(false); notices; notices = await this.#fetch(false)) {
      const saved = new Set(await this.#session.receipts());
      const receipts = notices.receipts.filter((receipt) => saved.has(receipt));
      if (receipts.length === 0) return notices;
      await this.#inbox({ action: "saved", receipts });
    }
    return undefined;
  }

  /** Keeps the host's events in their order. */
  #inTurn<T>(work: () => Promise<T>): Promise<T | undefined> {
    const done = this.#queue.then(() => (this.#isClosed ? undefined : work())).catch(this.#report);
    this.#queue = done;
    return done;
  }

  readonly #report = (cause: unknown): undefined => {
    if (!this.#isClosed) this.workspace.setup.onFault?.(`pbot: ${explain(cause)}`);
  };

  readonly #onChange = (change: Change): void => {
    if (change.session !== this.#session.id) return;
    if (change.type === "notice") this.review();
    if (change.type === "approval") this.#decide(change.approval as Approval).catch(this.#report);
  };

  async #decide(approval: Approval): Promise<void> {
    const { approvalId, state } = approval;
    if (state !== "pending") return this.#dialogs.get(approvalId)?.abort();
    if (this.#isClosed || this.#dialogs.has(approvalId)) return;
    const dialog = new AbortController();
    this.#dialogs.set(approvalId, dialog);
    const decision = await this.#session.ask(approval, dialog.signal).finally(() => this.#dialogs.delete(approvalId));
    if (decision && !dialog.signal.aborted) await this.#call("human", "approval", { ...decision, approvalId });
  }
}

function unlessOwned(cause: unknown): undefined {
  if (!(cause instanceof PbotError && cause.code.startsWith("OWNER_"))) throw cause;
}
