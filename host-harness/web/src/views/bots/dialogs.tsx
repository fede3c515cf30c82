// Making, changing and moving a bot.

import { go } from "../../lib/route.ts";
import { write } from "../../lib/transport.ts";
import { common } from "../../lib/words.ts";
import { Advanced, Field, FormDialog, type Values } from "../../ui/dialog.tsx";
import { type Bot, byId, isArchived, lineage, pathOf, type Tree } from "./types.ts";
import { t } from "./words.ts";

function ParentField({ tree, value, moved }: { tree: Tree; value?: string | null; moved?: Bot }) {
  const bots = byId(tree);
  const options = tree.bots
    .filter((bot) => !isArchived(bot) && !lineage(bots, bot).some((above) => above === moved))
    .map((bot): [string, string] => [bot.botId, pathOf(bots, bot)])
    .sort(([, a], [, b]) => a.localeCompare(b));
  return <Field label={t.parent} name="parent" value={value ?? ""} options={[["", t.byRole], ...options]} />;
}

const Identity = ({ bot }: { bot?: Bot }) => (
  <>
    <Field label={common.name} name="name" value={bot?.name} required />
    <Field label={t.role} name="role" value={bot?.role} hint={t.roleHint} rows={2} required />
    <Field label={t.prompt} name="prompt" value={bot?.prompt} rows={4} />
  </>
);

export function CreateBot({ tree, parent }: { tree: Tree; parent?: Bot }) {
  const create = async (values: Values) => {
    const texts = values.texts("name", "role", "prompt", "parent", "provider", "model");
    const { bot } = await write<{ bot: Bot }>("tree", { action: "create", ...texts });
    go("bots", "bot", bot.botId);
  };
  return (
    <FormDialog title={t.newBot} submit={common.create} onSubmit={create}>
      <Identity />
      <ParentField tree={tree} value={parent?.botId} />
      <Advanced>
        <Field label={common.provider} name="provider" />
        <Field label={common.model} name="model" />
      </Advanced>
    </FormDialog>
  );
}

export function EditBot({ bot }: { bot: Bot }) {
  const save = (values: Values) => {
    const { name, role, prompt = "" } = values.texts("name", "role", "prompt");
    return write("tree", { action: "edit", bot: bot.botId, name, role, prompt });
  };
  return (
    <FormDialog title={`${common.edit} ${bot.name}`} submit={common.save} onSubmit={save}>
      <Identity bot={bot} />
    </FormDialog>
  );
}

export function MoveBot({ tree, bot }: { tree: Tree; bot: Bot }) {
  const verb = isArchived(bot) ? t.restore : t.move;
  const move = (values: Values) => write("tree", { action: "move", bot: bot.botId, parent: values.text("parent") });
  return (
    <FormDialog title={`${verb} ${bot.name}`} submit={verb} onSubmit={move}>
      <ParentField tree={tree} value={bot.parentId} moved={bot} />
      {bot.children.length > 0 && <p class="muted">{t.moveText}</p>}
    </FormDialog>
  );
}
