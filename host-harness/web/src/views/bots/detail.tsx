// One bot: its conversation and its sharing, and what can be done to it.

import { ArchiveRestore, FolderInput, MessageSquare, Pencil, Plus, Square, Trash2 } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { go, link } from "../../lib/route.ts";
import { write } from "../../lib/transport.ts";
import type { Status } from "../../lib/types.ts";
import { common } from "../../lib/words.ts";
import { Approvals } from "../../ui/approval.tsx";
import { Badge, Button, Empty, Tabs } from "../../ui/basics.tsx";
import { Composer } from "../../ui/composer.tsx";
import { Conversation } from "../../ui/conversation.tsx";
import { confirm, openDialog } from "../../ui/dialog.tsx";
import { Heading } from "../../ui/layout.tsx";
import { CoordinatorChat } from "../chat.tsx";
import { Sharing } from "../social/sharing.tsx";
import type { Social } from "../social/types.ts";
import { CreateBot, EditBot, MoveBot } from "./dialogs.tsx";
import { Tags } from "./outline.tsx";
import { type Bot, byId, isArchived, isBusy, pathOf, shownState, type Tree } from "./types.ts";
import { t } from "./words.ts";

interface DetailProps {
  tree: Tree;
  bot: Bot;
  status: Status;
  social?: Social;
  showsSharing: boolean;
}

export function Detail({ tree, bot, status, social, showsSharing }: DetailProps) {
  const { botId, name } = bot;
  const isRoot = bot === tree.bots[0];
  const act = (action: string, input?: object) => write("tree", { action, bot: botId, ...input });
  const remove = () => act("delete").then(() => go("bots"));
  const [conversation, sharing] = [link("bots", "bot", botId), link("bots", "bot", botId, "sharing")];
  const stop = isBusy(bot) && (
    <Button icon={Square} onClick={() => confirm(t.stopTitle(name), t.stopText, common.stop, () => act("stop"))}>
      {common.stop}
    </Button>
  );
  const header = (stop: ComponentChildren) => (
    <>
      <Heading
        title={name}
        back={link("bots")}
        beside={
          <>
            <Badge state={shownState(bot)} />
            <Tags bot={bot} />
          </>
        }
        below={
          <div class="clamp">
            {[bot.parentId && pathOf(byId(tree), bot), bot.role, bot.model].filter(Boolean).join(" · ")}
          </div>
        }
      >
        {stop}
        {tree.on && !isArchived(bot) && (
          <Button icon={Plus} label={t.addChild} onClick={() => openDialog(<CreateBot tree={tree} parent={bot} />)} />
        )}
        {!isRoot && (
          <>
            <Button icon={Pencil} label={common.edit} onClick={() => openDialog(<EditBot bot={bot} />)} />
            <Button
              icon={isArchived(bot) ? ArchiveRestore : FolderInput}
              label={isArchived(bot) ? t.restore : t.move}
              onClick={() => openDialog(<MoveBot tree={tree} bot={bot} />)}
            />
            <Button
              icon={Trash2}
              label={common.delete}
              onClick={() => confirm(t.deleteTitle(name), t.deleteText, common.delete, remove)}
            />
          </>
        )}
      </Heading>
      <Tabs
        label={t.sections}
        current={showsSharing ? sharing : conversation}
        tabs={[
          [conversation, t.conversation],
          [sharing, t.sharing],
        ]}
      />
    </>
  );
  if (isRoot && !showsSharing) return <CoordinatorChat status={status} header={(own) => header(own || stop)} />;
  return (
    <>
      {header(stop)}
      {showsSharing ? (
        <Sharing botId={botId} name={name} social={social} />
      ) : (
        <>
          <Conversation agentId={botId} name={name} empty={<Empty icon={MessageSquare} title={t.silent} />}>
            <Approvals approvals={status.approvals.filter(({ agentId }) => agentId === botId)} />
          </Conversation>
          {!isArchived(bot) && (
            <Composer
              draftKey={`bot:${botId}`}
              label={t.write(name)}
              takesFiles
              onSend={(text, files) => act("send", { text, files })}
            />
          )}
        </>
      )}
    </>
  );
}
