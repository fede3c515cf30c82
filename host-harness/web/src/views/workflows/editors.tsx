// The forms for a member and for a workflow. What is left blank is omitted, and what they do not show is kept.

import { useState } from "preact/hooks";
import { go } from "../../lib/route.ts";
import { write } from "../../lib/transport.ts";
import { common } from "../../lib/words.ts";
import { Notice } from "../../ui/basics.tsx";
import { Advanced, Check, Field, FormDialog, RunnerField, type Values } from "../../ui/dialog.tsx";
import { type Member, SESSION_MODEL, type Workflow } from "./types.ts";
import { setting, t } from "./words.ts";

type Word = keyof typeof setting;

export const CHOICES: [Word, Word[]][] = [
  ["executionMode", ["serial", "parallel"]],
  ["failurePolicy", ["continue", "stop", "retry-once"]],
  ["contextMode", ["spawn", "fork", "chain"]],
  ["activationMode", ["always", "smart", "manual"]],
  ["triggerMode", ["guaranteed", "model-tool"]],
  ["memberSelectionMode", ["all", "adaptive"]],
  ["responseMode", ["foreground", "background"]],
  ["planningContext", ["current", "recent", "full"]],
];

export const NUMBERS: Word[] = [
  "maxConcurrency",
  "memberTimeoutMs",
  "tokenBudget",
  "handoffSummaryMaxChars",
  "plannerMaxTokens",
];

/** The engine checks each bound, and names it. */
const POSITIVE: [number, number] = [1, Number.MAX_SAFE_INTEGER];

export function MemberEditor({ member }: { member?: Member }) {
  const save = async (values: Values) => {
    const texts = values.texts("name", "provider", "model", "fallbackProvider", "fallbackModel", "runner");
    // An empty list of allowed tools allows none, which a blank field cannot say.
    const allow = values.names("allow") ?? (member?.toolScope?.allow?.length === 0 ? [] : undefined);
    const deny = values.names("deny");
    const definition = {
      ...member,
      ...texts,
      systemPrompt: values.text("systemPrompt") ?? "",
      maxTokens: values.number("maxTokens"),
      toolScope: (allow || deny) && { allow, deny },
    };
    const saved = await write<{ member: Member }>("workflow", { action: "save-member", definition });
    go("workflows", "members", saved.member.id);
  };
  return (
    <FormDialog title={member?.name ?? t.addMember} submit={common.save} onSubmit={save}>
      <Field label={common.name} name="name" value={member?.name} required />
      <Field label={t.role} name="systemPrompt" value={member?.systemPrompt} rows={5} />
      <div class="columns">
        <Field label={common.provider} name="provider" value={member?.provider ?? SESSION_MODEL} required />
        <Field label={common.model} name="model" value={member?.model ?? SESSION_MODEL} required />
      </div>
      <p class="muted small">{t.routeHint}</p>
      <Advanced>
        <Field label={t.fallbackProvider} name="fallbackProvider" value={member?.fallbackProvider} />
        <Field label={t.fallbackModel} name="fallbackModel" value={member?.fallbackModel} />
        <Field label={t.allow} name="allow" value={member?.toolScope?.allow?.join(", ")} />
        <Field label={t.deny} name="deny" value={member?.toolScope?.deny?.join(", ")} />
        <Field label={t.maxTokens} name="maxTokens" value={member?.maxTokens} range={POSITIVE} />
        <RunnerField value={member?.runner} />
      </Advanced>
    </FormDialog>
  );
}

export function WorkflowEditor({ workflow, library }: { workflow?: Workflow; library: Member[] }) {
  const [chosen, setChosen] = useState(workflow?.executionOrder ?? workflow?.members ?? []);
  const [isFixed, setFixed] = useState(Boolean(workflow?.executionOrder));
  const [hasGate, setGate] = useState(Boolean(workflow?.qualityGate));
  const gate = workflow?.qualityGate;
  const named = chosen.map((id): [string, string] => [id, library.find((member) => member.id === id)?.name ?? id]);
  const save = async (values: Values) => {
    const definition = {
      ...workflow,
      name: values.text("name"),
      members: chosen,
      collabNote: values.text("collabNote"),
      executionOrder: isFixed ? chosen : undefined,
      leaderAgentId: values.text("leaderAgentId"),
      ...Object.fromEntries(CHOICES.map(([name]) => [name, values.text(name)])),
      ...Object.fromEntries(NUMBERS.map((name) => [name, values.number(name)])),
      qualityGate: hasGate
        ? {
            reviewerAgentId: values.text("reviewerAgentId"),
            repairAgentId: values.text("repairAgentId"),
            maxRounds: values.number("maxRounds"),
            criteria: values.text("criteria"),
          }
        : undefined,
    };
    const saved = await write<{ workflow: Workflow }>("workflow", { action: "save", definition });
    go("workflows", "saved", saved.workflow.id);
  };
  const choice = ([name, options]: [Word, Word[]]) => (
    <Field
      key={name}
      label={setting[name]}
      name={name}
      value={workflow?.[name] as string | undefined}
      options={[["", t.usual], ...options.map((option): [string, string] => [option, setting[option]])]}
    />
  );
  return (
    <FormDialog
      title={workflow?.name ?? t.add}
      isWide
      submit={common.save}
      isBlocked={chosen.length === 0}
      onSubmit={save}
    >
      <Field label={common.name} name="name" value={workflow?.name} required />
      <fieldset>
        <legend>{common.members}</legend>
        {library.length === 0 && <Notice tone="warn">{t.needsMembers}</Notice>}
        <div class="columns tight">
          {library.map(({ id, name }) => (
            <Check
              key={id}
              checked={chosen.includes(id)}
              onChange={(isIn) => setChosen(isIn ? [...chosen, id] : chosen.filter((other) => other !== id))}
            >
              <span class="clip">{name}</span>
              {isFixed && chosen.includes(id) && <span class="count">{chosen.indexOf(id) + 1}</span>}
            </Check>
          ))}
        </div>
      </fieldset>
      <Field label={t.note} name="collabNote" value={workflow?.collabNote} rows={2} />
      <div class="columns">{CHOICES.slice(0, 3).map(choice)}</div>
      <div>
        <Check checked={isFixed} onChange={setFixed}>
          {t.inOrder}
        </Check>
        <Check checked={hasGate} onChange={setGate}>
          {t.gate}
        </Check>
      </div>
      {hasGate && (
        <>
          <div class="columns">
            <Field
              label={t.reviewer}
              name="reviewerAgentId"
              options={named}
              value={gate?.reviewerAgentId ?? chosen.at(-1)}
            />
            <Field label={t.repairer} name="repairAgentId" options={named} value={gate?.repairAgentId} />
            <Field label={t.maxRounds} name="maxRounds" range={[0, 2]} value={gate?.maxRounds ?? 1} required />
          </div>
          <Field label={t.criteria} name="criteria" value={gate?.criteria} rows={2} />
        </>
      )}
      <Advanced>
        {CHOICES.slice(3).map(choice)}
        <Field
          label={t.leader}
          name="leaderAgentId"
          options={[["", common.none], ...named]}
          value={workflow?.leaderAgentId}
        />
        {NUMBERS.map((name) => (
          <Field
            key={name}
            label={setting[name]}
            name={name}
            range={POSITIVE}
            value={workflow?.[name] as number | undefined}
          />
        ))}
      </Advanced>
    </FormDialog>
  );
}
