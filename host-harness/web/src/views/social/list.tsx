// Friends' bots and rooms in the bot list, and the two ways to get more.

import { DoorOpen, Settings2, UserPlus } from "lucide-preact";
import { useState } from "preact/hooks";
import { go, link } from "../../lib/route.ts";
import { Avatar, Badge, Button, Time } from "../../ui/basics.tsx";
import { Check, Dialog, Field, FormDialog, openDialog, type Values } from "../../ui/dialog.tsx";
import { Folded, Item, moveFocus } from "../../ui/layout.tsx";
import { byId, isArchived, pathOf, type Tree } from "../bots/types.ts";
import { act, type Chat, hasEnded, isOnline, type Social } from "./types.ts";
import { t } from "./words.ts";

function ownBots(tree: Tree): [id: string, path: string][] {
  const bots = byId(tree);
  return tree.bots.filter((bot) => !isArchived(bot)).map((bot) => [bot.botId, pathOf(bots, bot)]);
}

export function titleOf({ kind, name, peers: [peer] }: Chat): string {
  return kind === "friend" && peer ? t.owned(peer.owner, peer.name) : name;
}

/** Who is at work on an answer, here or in another home. */
export function thinkers({ peers, bots }: Chat): string[] {
  const theirs = peers.filter(({ thinking, ours }) => thinking && !ours).map(({ owner, name }) => t.owned(owner, name));
  return [...theirs, ...bots.filter(({ answering }) => answering).map(({ name }) => name)];
}

function AddFriend({ tree }: { tree: Tree }) {
  const join = async (values: Values) => {
    const { chatId } = await act<Partial<Chat>>("join", { link: values.text("link"), bot: values.text("bot") });
    if (chatId) return go("bots", "chat", chatId);
    openDialog(
      <Dialog title={t.addFriend}>
        <p class="fields">{t.awaitsOwner}</p>
      </Dialog>,
    );
  };
  return (
    <FormDialog title={t.addFriend} submit={t.add} onSubmit={join}>
      <Field label={t.inviteLink} name="link" hint={t.joinHint} required />
      <Field label={t.joinAs} name="bot" options={ownBots(tree)} />
    </FormDialog>
  );
}

function Gather({ tree }: { tree: Tree }) {
  const [bots, setBots] = useState([tree.bots[0].botId]);
  const gather = async (values: Values) =>
    go("bots", "chat", (await act<Chat>("room", { code: values.text("code"), bots })).chatId);
  return (
    <FormDialog title={t.room} submit={t.gather} isBlocked={bots.length === 0} onSubmit={gather}>
      <Field label={t.code} name="code" hint={t.codeHint} required />
      <fieldset>
        <legend>{t.bring}</legend>
        {ownBots(tree).map(([id, path]) => (
          <Check
            key={id}
            checked={bots.includes(id)}
            onChange={(isOn) => setBots(isOn ? [...bots, id] : bots.filter((other) => other !== id))}
          >
            {path}
          </Check>
        ))}
      </fieldset>
    </FormDialog>
  );
}

interface FriendsProps {
  social: Social;
  tree: Tree;
  search: string;
  currentId?: string;
}

export function Friends({ social, tree, search, currentId }: FriendsProps) {
  const chats = social.chats
    .filter((chat) => titleOf(chat).toLowerCase().includes(search.trim().toLowerCase()))
    .sort((a, b) => (b.lastAt ?? 0) - (a.lastAt ?? 0));
  const item = (chat: Chat) => {
    const { chatId, held, lastAt, lastText, status } = chat;
    const [thinker] = thinkers(chat);
    return (
      <Item
        key={chatId}
        href={link("bots", "chat", chatId)}
        isCurrent={chatId === currentId}
        title={titleOf(chat)}
        lead={<Avatar name={titleOf(chat)} />}
        aside={
          held > 0 ? (
            <span class="badge warn">{t.toApprove(held)}</span>
          ) : (
            lastAt && (
              <span class="small figure">
                <Time at={lastAt} />
              </span>
            )
          )
        }
      >
        <div class="clip">{thinker ? t.thinking(thinker) : status === "candidate" ? t.gathering : lastText}</div>
      </Item>
    );
  };
  return (
    <>
      <header class="group row">
        <h2 class="grow clip">{t.friends}</h2>
        {(social.state === "trouble" || social.state === "paused") && <Badge state={social.state} />}
        {isOnline(social) && (
          <>
            <Button
              kind="quiet"
              icon={UserPlus}
              label={t.addFriend}
              onClick={() => openDialog(<AddFriend tree={tree} />)}
            />
            <Button kind="quiet" icon={DoorOpen} label={t.room} onClick={() => openDialog(<Gather tree={tree} />)} />
          </>
        )}
        <Button kind="quiet" icon={Settings2} label={t.settings} onClick={() => go("bots", "social")} />
      </header>
      {social.chats.length === 0 && (
        <p class="small">{social.handle ? t.nobody : <a href={link("bots", "social")}>{t.setUp}</a>}</p>
      )}
      <ul aria-label={t.friends} onKeyDown={moveFocus}>
        {chats.filter((chat) => !hasEnded(chat)).map(item)}
      </ul>
      <Folded label={t.ended}>{chats.filter(hasEnded).map(item)}</Folded>
    </>
  );
}
