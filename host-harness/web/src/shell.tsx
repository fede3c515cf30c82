// What is around every view: the navigation, the reader's preferences and the state of the connection.

import { KeyRound, Languages, Moon, ShieldAlert, Sun, SunMoon, X } from "lucide-preact";
import { useEffect, useErrorBoundary, useLayoutEffect } from "preact/hooks";
import { savedCell, useCell } from "./lib/cell.ts";
import { connection } from "./lib/feed.ts";
import { fileName } from "./lib/format.ts";
import { useQuery } from "./lib/query.ts";
import { link, route } from "./lib/route.ts";
import type { Status } from "./lib/types.ts";
import type { View, ViewProps } from "./lib/view.ts";
import { language, words } from "./lib/words.ts";
import { alarm, Button, Empty, Loaded, Notice } from "./ui/basics.tsx";
import { dialog } from "./ui/dialog.tsx";
import { VIEWS } from "./views/index.ts";

const t = words({
  views: ["Views", "视图"],
  skip: ["Skip to the content", "跳到内容"],
  otherLanguage: ["切换到中文", "Switch to English"],
  system: ["Theme: as the system", "主题：跟随系统"],
  light: ["Theme: light", "主题：浅色"],
  dark: ["Theme: dark", "主题：深色"],
  live: ["Live", "已连接"],
  connecting: ["Connecting", "连接中"],
  lost: ["Offline", "已断开"],
  stale: ["The connection is lost, so this may be out of date. Reconnecting…", "连接已断开，内容可能已过期。正在重连…"],
  locked: ["This page needs its token", "此页面需要令牌"],
  howToUnlock: [
    "Open the whole address that pbot web printed. In dsh, enter /pbot again.",
    "请打开 pbot web 输出的完整地址。在 dsh 中，请重新输入 /pbot。",
  ],
  awaiting: [(count: number) => `${count} waiting for you`, (count: number) => `${count} 项等你处理`],
  leave: ["Close the panel", "关闭面板"],
  dismiss: ["Dismiss", "关闭"],
});

const THEMES = {
  system: { icon: SunMoon, next: "light" },
  light: { icon: Sun, next: "dark" },
  dark: { icon: Moon, next: "system" },
} as const;

const theme = savedCell<keyof typeof THEMES>("localStorage", "theme", "system");

/** In dsh, the dialog that the page is shown in. */
const frame = window.frameElement?.closest("dialog");

addEventListener("keydown", ({ key, target, isComposing }) => {
  const isFree = !dialog.value && !isComposing && !(target as HTMLInputElement).value;
  if (key === "Escape" && isFree) frame?.close();
});

function Preferences() {
  const chosen = useCell(theme);
  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = chosen === "system" ? "" : chosen;
  }, [chosen]);
  const switchTheme = () => {
    theme.value = THEMES[chosen].next;
  };
  const switchLanguage = () => {
    language.value = language.value === "en" ? "zh" : "en";
  };
  return (
    <>
      <Button kind="quiet" icon={Languages} label={t.otherLanguage} onClick={switchLanguage} />
      <Button kind="quiet" icon={THEMES[chosen].icon} label={t[chosen]} onClick={switchTheme} />
      {frame && <Button kind="quiet" icon={X} label={t.leave} onClick={() => frame.close()} />}
    </>
  );
}

function Navigation({ current, status }: { current: View; status?: Status }) {
  // A narrow window has no room for them all.
  useEffect(() => {
    document.querySelector("[aria-current=page]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [current]);
  return (
    <nav aria-label={t.views}>
      {VIEWS.map((view) => {
        const count = status && view.count?.(status);
        return (
          <a key={view.id} href={link(view.id)} aria-current={view === current ? "page" : undefined}>
            <view.icon />
            <span class="grow">{view.title()}</span>
            {count ? <span class="count">{count}</span> : null}
          </a>
        );
      })}
    </nav>
  );
}

/** A view that fails takes no other with it. */
function Guarded({ view: { Page }, ...props }: ViewProps & { view: View }) {
  const [error, reload] = useErrorBoundary();
  return error ? <Loaded query={{ error, reload }}>{() => null}</Loaded> : <Page {...props} />;
}

function Alarm() {
  const message = useCell(alarm);
  const dismiss = () => {
    alarm.value = undefined;
  };
  return message ? (
    <div class="toast">
      <Notice>{message}</Notice>
      <Button kind="quiet" icon={X} label={t.dismiss} onClick={dismiss} />
    </div>
  ) : null;
}

export function Shell() {
  const [[id, ...path], state, locale, openDialog] = [
    useCell(route),
    useCell(connection),
    useCell(language),
    useCell(dialog),
  ];
  const query = useQuery<Status>("status", { all: true });
  const status = query.data;
  const view = VIEWS.find((view) => view.id === id) ?? VIEWS[0];
  const awaiting = status?.approvals.length ?? 0;
  const project = status && fileName(status.workspaceRoot);
  useEffect(() => {
    document.documentElement.lang = locale;
    document.title = `${awaiting ? `(${awaiting}) ` : ""}${[view.title(), project, "pbot"].filter(Boolean).join(" · ")}`;
  }, [locale, view, awaiting, project]);

  if (state === "locked") {
    return (
      <main class="pane">
        <Empty icon={KeyRound} title={t.locked} text={t.howToUnlock} />
      </main>
    );
  }
  return (
    <div class="shell">
      <button type="button" class="button skip" onClick={() => document.querySelector("main")?.focus()}>
        {t.skip}
      </button>
      <header class="side">
        <div class="brand">
          <img src="icon.svg" alt="" />
          <div class="grow">
            <strong>pbot</strong>
            <div class="muted small clip">{project}</div>
          </div>
        </div>
        <Navigation current={view} status={status} />
        {awaiting > 0 && (
          <a class="awaiting" href={link("chat")}>
            <ShieldAlert />
            {t.awaiting(awaiting)}
          </a>
        )}
        <div class="foot">
          <span class={`link small grow ${state}`}>{t[state]}</span>
          <Preferences />
        </div>
      </header>
      <main class="pane" tabIndex={-1}>
        {state === "lost" && status && <Notice tone="warn">{t.stale}</Notice>}
        <Loaded query={query}>{(status) => <Guarded key={view.id} view={view} status={status} path={path} />}</Loaded>
        <Alarm />
      </main>
      {openDialog}
    </div>
  );
}
