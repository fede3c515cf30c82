// Importing a recipe or a backup, and restoring a version. Each is previewed, and applied only as previewed.

import { useState } from "preact/hooks";
import { useLoad } from "../../lib/query.ts";
import { go } from "../../lib/route.ts";
import { type Input, read, write } from "../../lib/transport.ts";
import type { Route } from "../../lib/types.ts";
import { Facts, Loaded, Notice } from "../../ui/basics.tsx";
import { Field, FormDialog, type Values } from "../../ui/dialog.tsx";
import { type Member, SESSION_MODEL, type Workflow } from "./types.ts";
import { t } from "./words.ts";

interface Preview {
  definitionRevision: number;
  workflowIds: string[];
  conflicts: { agents: string[]; squads: string[] };
  affectedSquads: string[];
  missingRoutes: (Route & { agentId: string; agentName: string; kind: "primary" | "fallback"; primary: Route })[];
  deletions: { agents: number; squads: number };
  incoming: { isRecipe: boolean; workflows: string[]; members: string[] };
}

export interface Library {
  workflows: Workflow[];
  members: Member[];
}

function Changes({ preview, library }: { preview: Preview; library: Library }) {
  const { incoming, conflicts, affectedSquads, deletions } = preview;
  const names = (all: { id: string; name: string }[], ids: string[]) =>
    all.filter(({ id }) => ids.includes(id)).map(({ name }) => name);
  const overwritten = [...names(library.workflows, conflicts.squads), ...names(library.members, conflicts.agents)];
  return (
    <section class="card" aria-label={t.preview}>
      <Facts
        items={[
          [t.title, incoming.workflows.join(", ")],
          [t.library, incoming.members.join(", ")],
          [t.overwrites, overwritten.join(", ") || t.nothing],
          [t.affects, names(library.workflows, affectedSquads).join(", ")],
        ]}
      />
      {deletions.agents + deletions.squads > 0 && (
        <Notice tone="warn">{`${t.deletes} — ${t.sizes(deletions.squads, deletions.agents)}`}</Notice>
      )}
    </section>
  );
}

/** By member, its routes with those that are missing replaced as the form says. */
function remap({ missingRoutes }: Preview, values: Values): object | undefined {
  const mapped: Record<string, Partial<Member>> = Object.create(null);
  missingRoutes.forEach(({ agentId, kind, primary }, index) => {
    const [provider, ...rest] = (values.text(`route${index}`) ?? "").trim().split("/");
    const model = rest.join("/");
    const route = kind === "primary" ? { provider, model } : { fallbackProvider: provider, fallbackModel: model };
    mapped[agentId] = { ...primary, ...mapped[agentId], ...route };
  });
  return missingRoutes.length > 0 ? mapped : undefined;
}

function Routes({ preview: { missingRoutes, incoming } }: { preview: Preview }) {
  if (missingRoutes.length === 0) return null;
  if (!incoming.isRecipe) {
    const providers = new Set(missingRoutes.map(({ provider }) => provider));
    return <Notice tone="warn">{`${t.cannotMap}\n${[...providers].join(", ")}`}</Notice>;
  }
  return (
    <fieldset>
      <legend>{t.routes}</legend>
      <p class="muted small">
        {t.mapHint} {t.routeHint}
      </p>
      <div class="columns">
        {missingRoutes.map(({ agentId, agentName: name, kind, provider, model }, index) => (
          <Field
            key={agentId + kind}
            label={t.mapTo(kind === "primary" ? name : `${name} (${t.fallback})`)}
            name={`route${index}`}
            value={`${SESSION_MODEL}/${SESSION_MODEL}`}
            hint={t.inPlaceOf(`${provider}/${model}`)}
            required
          />
        ))}
      </div>
    </fieldset>
  );
}

/** The preview of `input`, and a way to apply it. After a refusal it is taken again, since the library may have changed. */
function usePreview(key: string | undefined, input: Input) {
  const query = useLoad(key, () => read<Preview>("workflow", input), false);
  const apply = async (values: Values) => {
    if (!query.data) return;
    const change = { ...input, expectedRevision: query.data.definitionRevision, routeRemap: remap(query.data, values) };
    const { workflowIds } = await write<Preview>("workflow", change).finally(query.reload);
    go("workflows", "saved", ...workflowIds.slice(0, 1));
  };
  return {
    query,
    apply,
    isBlocked: !query.data || (!query.data.incoming.isRecipe && query.data.missingRoutes.length > 0),
  };
}

export function ImportDialog({ library }: { library: Library }) {
  const [[file, picks], setFile] = useState<[File | undefined, number]>([undefined, 0]);
  const [policy, setPolicy] = useState("merge");
  const { query, apply, isBlocked } = usePreview(file && `${picks} ${policy}`, { action: "import", file, policy });
  const policies = (["merge", "copy", "replace"] as const).map((policy): [string, string] => [policy, t[policy]]);
  return (
    <FormDialog
      title={t.import}
      submit={t.import}
      isDanger={policy === "replace"}
      isBlocked={isBlocked}
      onSubmit={apply}
    >
      <label class="field">
        {t.file}
        <input type="file" accept=".json" onChange={(event) => setFile([event.currentTarget.files?.[0], picks + 1])} />
      </label>
      <Field label={t.policy} name="policy" options={policies} onChange={setPolicy} />
      {file && (
        <Loaded query={query}>
          {(preview) => (
            <>
              <Changes preview={preview} library={library} />
              <Routes preview={preview} />
            </>
          )}
        </Loaded>
      )}
    </FormDialog>
  );
}

export function RestoreDialog({
  workflowId,
  version,
  library,
}: {
  workflowId: string;
  version: number;
  library: Library;
}) {
  const { query, apply, isBlocked } = usePreview(workflowId, { action: "restore", workflowId, version });
  return (
    <FormDialog title={t.version(version)} submit={t.restore} isBlocked={isBlocked} onSubmit={apply}>
      <Loaded query={query}>{(preview) => <Changes preview={preview} library={library} />}</Loaded>
    </FormDialog>
  );
}
