// Who can reach one bot, and what it may use for them.

import { Link } from "lucide-preact";
import { useState } from "preact/hooks";
import { useQuery } from "../../lib/query.ts";
import { link } from "../../lib/route.ts";
import { Avatar, attempt, Button, Card, Loaded } from "../../ui/basics.tsx";
import { Check, confirm } from "../../ui/dialog.tsx";
import { Body } from "../../ui/layout.tsx";
import { Copyable } from "./copy.tsx";
import { act, autoSends, isOnline, type Social, setAutoSend } from "./types.ts";
import { t } from "./words.ts";

interface Lending {
  others: string[];
  offForMe: string[];
  connectors: string[];
}

function Switches({ botId }: { botId: string }) {
  // Even to show them counts as a change, so this follows none.
  const query = useQuery<Lending>("social", { action: "allow", bot: botId }, false);
  const [turns] = useState({ last: Promise.resolve() });
  // A list is set whole, so each switch starts from the engine's list, after the switch before.
  const set = (list: "others" | "offForMe", name: string, isListed: boolean) => {
    const change = async () => {
      const rest = (await act<Lending>("allow", { bot: botId }))[list].filter((other) => other !== name);
      const names = isListed ? [...rest, name] : rest;
      await act("allow", { bot: botId, [list]: names.length > 0 ? names : ["none"] });
    };
    turns.last = turns.last.then(() => attempt(change)).then(query.reload);
  };
  const kinds = Object.entries({
    read: t.read,
    write: t.writeFiles,
    shell: t.shell,
    history: t.history,
    children: t.lendChildren,
  });
  return (
    <Loaded query={query}>
      {({ others, offForMe, connectors }) => {
        const lent = (name: string, label: string) => (
          <Check key={name} checked={others.includes(name)} onChange={(isOn) => set("others", name, isOn)}>
            {label}
          </Check>
        );
        return (
          <div class="cards">
            <Card title={t.lends}>
              <p class="muted">{t.lendsText}</p>
              <div>{kinds.map(([name, label]) => lent(name, label))}</div>
            </Card>
            <Card title={t.connectors}>
              {connectors.length === 0 && <p class="muted">{t.noConnectors}</p>}
              {connectors.map((name) => (
                <fieldset key={name}>
                  <legend>{name}</legend>
                  <div class="columns tight">
                    <Check checked={!offForMe.includes(name)} onChange={(isOn) => set("offForMe", name, !isOn)}>
                      {t.forMe}
                    </Check>
                    {lent(name, t.forOthers)}
                  </div>
                </fieldset>
              ))}
            </Card>
          </div>
        );
      }}
    </Loaded>
  );
}

export function Sharing({ botId, name, social }: { botId: string; name: string; social?: Social }) {
  const [url, setUrl] = useState<string>();
  const member = social?.bots.find((bot) => bot.botId === botId);
  const invite = async () => setUrl((await act<{ url: string }>("invite", { bot: botId })).url);
  const revoke = (who: string, person?: string) =>
    confirm(t.revoke, t.revokeText(who, name), t.revoke, async () => {
      await act("revoke", { bot: botId, person });
      setUrl(undefined);
    });
  return (
    <Body>
      <Card title={t.invite}>
        <p class="muted">{isOnline(social) ? t.inviteText(name) : social?.handle ? t.isPaused : t.about}</p>
        {url && <Copyable text={url} label={t.copyLink} />}
        {isOnline(social) ? (
          <Button icon={Link} onClick={invite}>
            {t.makeLink}
          </Button>
        ) : (
          <a class="button" href={link("bots", "social")}>
            {t.settings}
          </a>
        )}
      </Card>
      {member && (
        <Card title={t.people} aside={<Button onClick={() => revoke(t.everyone)}>{t.revokeAll}</Button>}>
          <p class="muted">{member.access.length === 0 ? t.noPeople : t.autoHint}</p>
          <ul class="rows">
            {member.access.map(({ chatId, name, person }) => (
              <li key={chatId}>
                <Avatar name={name} />
                <a class="grow" href={link("bots", "chat", chatId)}>
                  <strong>{name}</strong>
                  <div class="muted small clip">@{person}</div>
                </a>
                <Check
                  checked={Boolean(social?.chats.some((chat) => chat.chatId === chatId && autoSends(chat)))}
                  onChange={(isOn) => attempt(() => setAutoSend(chatId, isOn))}
                >
                  {t.autoSend}
                </Check>
                <Button onClick={() => revoke(name, person)}>{t.revoke}</Button>
              </li>
            ))}
          </ul>
        </Card>
      )}
      <Switches botId={botId} />
    </Body>
  );
}
