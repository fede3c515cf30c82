// The server, this workspace's home on it, and the limits on what others can have its bots do.

import { Globe } from "lucide-preact";
import { link } from "../../lib/route.ts";
import { chooseSocialServer } from "../../lib/transport.ts";
import { common } from "../../lib/words.ts";
import { Badge, Button, Card, Empty, Facts, Notice, Time } from "../../ui/basics.tsx";
import { Field, FormDialog, openDialog } from "../../ui/dialog.tsx";
import { Body, Heading } from "../../ui/layout.tsx";
import { Limits } from "../../ui/limits.tsx";
import { Copyable } from "./copy.tsx";
import { act, isOnline, type Social } from "./types.ts";
import { t } from "./words.ts";

const MAX_LIMIT = 2_000_000_000;

function ChooseServer({ server }: { server: string | null }) {
  return (
    <FormDialog
      title={server ? t.changeServer : t.chooseServer}
      submit={server ? t.changeServer : common.save}
      isDanger={Boolean(server)}
      onSubmit={(values) => chooseSocialServer(values.text("url") ?? "")}
    >
      {server && <Notice tone="warn">{t.newIdentity(server)}</Notice>}
      <Field label={t.address} name="url" placeholder="https://bots.example.com" hint={t.addressHint} required />
    </FormDialog>
  );
}

const Connect = () => (
  <FormDialog title={t.connect} submit={t.connect} onSubmit={(values) => act("connect", { name: values.text("name") })}>
    <Field label={t.yourName} name="name" hint={t.nameHint} required />
  </FormDialog>
);

export function Settings({ social, host }: { social: Social; host: string }) {
  const { state, reason, server, handle, name, features, limits, polledAt } = social;
  const choose =
    host === "dsh" ? (
      <p class="muted">{t.inDsh}</p>
    ) : (
      <Button kind={server ? undefined : "primary"} onClick={() => openDialog(<ChooseServer server={server} />)}>
        {server ? t.changeServer : t.chooseServer}
      </Button>
    );
  return (
    <>
      <Heading title={t.settings} back={link("bots")} beside={server && <Badge state={state} />}>
        {isOnline(social) && <Button onClick={() => act("pause")}>{t.pause}</Button>}
        {server && !isOnline(social) && (
          <Button kind="primary" onClick={() => (handle ? act("connect") : openDialog(<Connect />))}>
            {t.connect}
          </Button>
        )}
      </Heading>
      {state === "trouble" && <Notice tone="warn">{reason}</Notice>}
      {state === "paused" && <Notice tone="warn">{t.isPaused}</Notice>}
      {server ? (
        <Body>
          <Card title={t.connection}>
            <Facts
              items={[
                [t.server, server],
                [t.yourName, handle && name],
                [t.handle, handle && <Copyable text={`@${handle}`} label={t.copyHandle} />],
                [t.features, handle && (features?.join(", ") || common.none)],
                [t.polled, polledAt ? <Time at={polledAt} /> : undefined],
              ]}
            />
            {choose}
          </Card>
          {handle && (
            <Limits
              title={t.limits}
              values={limits}
              fields={[
                ["dailyCalls", t.dailyCalls, 1, MAX_LIMIT],
                ["dailyTokens", t.dailyTokens, 1000, MAX_LIMIT],
                ["maxHops", t.maxHops, 1, 100],
              ]}
              onSave={(values) => act("limits", values)}
            />
          )}
        </Body>
      ) : (
        <Empty icon={Globe} title={t.setUp} text={t.about}>
          {choose}
        </Empty>
      )}
    </>
  );
}
