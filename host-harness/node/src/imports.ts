// The component's imports, each passed on to what the program lends.

import type { Calls } from "./calls.ts";
import type { Http, Model, Python, Tools } from "./capabilities.ts";
import { failureOf } from "./errors.ts";
import type { Lent } from "./instance.ts";
import type { Runners } from "./runner/runners.ts";
import { whole } from "./validate.ts";
import type { filesystem, http, model, process, storage, tools } from "./wit.ts";

export interface Services {
  storage: typeof storage;
  filesystem: typeof filesystem;
  model: Model;
  tools: Tools | undefined;
  python: Python | undefined;
  http: Http | undefined;
  runners: Runners;
  calls: Calls;
}

const noTools = (): Promise<never> => Promise.reject(new Error("this host has no such tool"));

export function lend(services: Services): Lent {
  const { calls } = services;
  const cancel = (id: bigint) => calls.cancel(id);
  const held = new Map<string, { id: bigint; request: model.Request }>();
  const startModel = (id: bigint, request: model.Request) => {
    if (request.agentId) held.set(request.agentId, { id, request });
    calls.startModel(id, (signal) => services.model.complete(request, signal));
  };
  return {
    "pbot:engine/storage": services.storage,
    "pbot:engine/filesystem": services.filesystem,
    "pbot:engine/model": {
      describe(route, thinking) {
        try {
          const info = services.model.describe(route, thinking);
          return { ...info, contextWindow: whole("contextWindow", info.contextWindow) };
        } catch (cause) {
          throw failureOf(cause);
        }
      },
      start: startModel,
      holds: (agentId, id) => held.get(agentId)?.id === id,
      extend(id, agentId, messages, maxOutputTokens) {
        const request = held.get(agentId)?.request;
        if (!request) throw new Error(`no request of agent ${agentId} is held`);
        startModel(id, { ...request, messages: request.messages.concat(messages), maxOutputTokens });
      },
      release: (agentId) => void held.delete(agentId),
      cancel,
      poll: () => calls.pollModels(),
    } satisfies typeof model,
    "pbot:engine/tools": {
      list: () => services.tools?.list() ?? [],
      needsApproval: (call) => services.tools?.needsApproval(call),
      start: (id, call) => calls.startTool(id, (signal) => services.tools?.run(call, signal) ?? noTools()),
      cancel,
      poll: () => calls.pollTools(),
      python: () => services.python?.state(),
      preparePython: (id) =>
        calls.startTool(id, async () => {
          await services.python?.prepare();
          return { text: "", images: [], failed: false };
        }),
    } satisfies typeof tools,
    "pbot:engine/process": {
      describe: (name) => services.runners.describe(name),
      spawn: (id, launch) => calls.spawn(id, (pipes, signal) => services.runners.run(launch, pipes, signal)),
      writeLine: (id, line) => calls.writeLine(id, line),
      end: (id) => calls.closeInput(id),
      poll: () => calls.pollChildren(),
    } satisfies typeof process,
    "pbot:engine/http": {
      describe: (service) => services.http?.describe(service),
      start: (id, request) => calls.startHttp(id, (signal) => services.http?.request(request, signal) ?? noTools()),
      cancel,
      poll: () => calls.pollHttp(),
    } satisfies typeof http,
  };
}
