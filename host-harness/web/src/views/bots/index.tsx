// The bot list: the tree, then friends' bots and rooms.

import { Network, Plus, SlidersHorizontal } from "lucide-preact";
import { useState } from "preact/hooks";
import { ofType, useQuery } from "../../lib/query.ts";
import { go, link } from "../../lib/route.ts";
import type { View, ViewProps } from "../../lib/view.ts";
import { Avatar, Button, Empty, Loaded } from "../../ui/basics.tsx";
import { openDialog } from "../../ui/dialog.tsx";
import { Folded, Heading, Item, Split } from "../../ui/layout.tsx";
import { FriendChat } from "../social/chat.tsx";
import { Friends } from "../social/list.tsx";
import { Settings } from "../social/settings.tsx";
import type { Social } from "../social/types.ts";
import { Detail } from "./detail.tsx";
import { CreateBot } from "./dialogs.tsx";
import { Outline } from "./outline.tsx";
import { isArchived, type Tree } from "./types.ts";
import { Reorganised, TurnOn, Upkeep } from "./upkeep.tsx";
import { t } from "./words.ts";

function Page({ status, path: [kind, id, section] }: ViewProps) {
  const query = useQuery<Tree>("tree", { action: "show", archived: true }, ofType("tree", "cycle", "agent", "social"));
  const social = useQuery<Social>("social", { action: "show" }, ofType("social", "approval"));
  const [search, setSearch] = useState("");

  const list = (tree: Tree) => (
    <>
      <Heading title={t.title}>
        <Button kind="quiet" icon={SlidersHorizontal} label={t.manage} onClick={() => go("bots", "tree")} />
        {tree.on ? (
          <Button kind="primary" icon={Plus} onClick={() => openDialog(<CreateBot tree={tree} />)}>
            {t.newBot}
          </Button>
        ) : (
          <TurnOn />
        )}
      </Heading>
      <div class="filters">
        <input
          class="grow"
          type="search"
          aria-label={t.find}
          placeholder={t.find}
          value={search}
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
      </div>
      <div class="scroll list">
        {tree.lastReorganisation && <Reorganised entry={tree.lastReorganisation} />}
        <Outline tree={tree} search={search} currentId={id} approvals={status.approvals} />
        {!search.trim() && (
          <Folded label={t.archived}>
            {tree.bots.filter(isArchived).map(({ botId, name, role }) => (
              <Item
                key={botId}
                href={link("bots", "bot", botId)}
                isCurrent={botId === id}
                title={name}
                lead={<Avatar name={name} />}
              >
                <div class="clip">{role}</div>
              </Item>
            ))}
          </Folded>
        )}
        <Loaded query={social}>
          {(social) => <Friends social={social} tree={tree} search={search} currentId={id} />}
        </Loaded>
      </div>
    </>
  );

  const detail = (tree: Tree) => {
    const bot = tree.bots.find(({ botId }) => botId === id);
    if (bot) {
      return (
        <Detail
          key={id}
          tree={tree}
          bot={bot}
          status={status}
          social={social.data}
          showsSharing={section === "sharing"}
        />
      );
    }
    if (kind === "tree") return <Upkeep tree={tree} />;
    if (kind === "social")
      return <Loaded query={social}>{(social) => <Settings social={social} host={status.host} />}</Loaded>;
    if (kind === "chat" && id)
      return <FriendChat key={id} chatId={id} social={social.data} approvals={status.approvals} />;
    if (kind) return <Heading title={t.gone} back={link("bots")} />;
    return <Empty icon={Network} title={tree.on ? t.choose : t.off} text={tree.on ? t.chooseText : t.about} />;
  };

  return (
    <Loaded query={query}>
      {(tree) => (
        <Split isRoomy list={list(tree)} isOpen={Boolean(kind)}>
          {detail(tree)}
        </Split>
      )}
    </Loaded>
  );
}

export const bots: View = {
  id: "bots",
  icon: Network,
  title: () => t.title,
  count: ({ approvals }) => approvals.filter(({ kind }) => kind === "message").length,
  Page,
};
