// Small pieces that every view uses.

import { CircleAlert, type LucideIcon, TriangleAlert } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { Cell, useCell } from "../lib/cell.ts";
import { clock, duration, moment } from "../lib/format.ts";
import { type Query, useAction } from "../lib/query.ts";
import { common, words } from "../lib/words.ts";

export interface Parent {
  children?: ComponentChildren;
}

const states: Record<string, string | undefined> = words({
  starting: ["Starting", "启动中"],
  busy: ["Working", "工作中"],
  idle: ["Idle", "空闲"],
  stopped: ["Stopped", "已停止"],
  error: ["Error", "出错"],
  waiting: ["Needs you", "等你处理"],
  running: ["Running", "运行中"],
  planning: ["Planning", "规划中"],
  pending: ["Pending", "等待中"],
  queued: ["Queued", "已排队"],
  accepted: ["Working", "工作中"],
  completed: ["Completed", "已完成"],
  finished: ["Finished", "已结束"],
  partial: ["Partly done", "部分完成"],
  paused: ["Paused", "已暂停"],
  closed: ["Closed", "已关闭"],
  failed: ["Failed", "失败"],
  cancelled: ["Cancelled", "已取消"],
  interrupted: ["Interrupted", "已中断"],
  uncertain: ["Outcome unknown", "结果未知"],
  mixed: ["Kept private", "未公开"],
  skipped: ["Skipped", "已跳过"],
  "timed-out": ["Timed out", "已超时"],
  ready: ["Ready", "就绪"],
  preparing: ["Preparing", "准备中"],
  unprepared: ["Not prepared", "未准备"],
  approved: ["Approved", "已通过"],
  rejected: ["Rejected", "未通过"],
  delegating: ["Waiting", "等待下级"],
  held: ["Held", "待批准"],
  sent: ["Sent", "已发送"],
  unsent: ["Not sent", "未发送"],
  notDelivered: ["Not delivered", "未送达"],
  unknown: ["May not have arrived", "可能未送达"],
  connected: ["Connected", "已连接"],
  disconnected: ["Not connected", "未连接"],
  trouble: ["In trouble", "连接异常"],
});

const TONES = {
  live: "starting busy running planning accepted preparing",
  good: "completed finished ready approved connected",
  warn: "waiting partial paused interrupted uncertain mixed rejected held unknown trouble",
  bad: "error failed timed-out notDelivered",
};

export const stateName = (state: string): string => states[state] ?? state;

export const toneOf = (state: string): string =>
  Object.entries(TONES).find(([, names]) => names.split(" ").includes(state))?.[0] ?? "plain";

/** Any state word of the engine's, in the reader's language and its colour. */
export const Badge = ({ state }: { state: string }) => <span class={`badge ${toneOf(state)}`}>{stateName(state)}</span>;

export function Avatar({ name }: { name: string }) {
  const letters = [...name.trim()];
  const hue = letters.reduce((sum, letter) => (sum * 31 + (letter.codePointAt(0) ?? 0)) % 9973, 7) * 137;
  return (
    <span class="avatar" style={{ "--hue": hue }} aria-hidden="true">
      {letters[0]?.toUpperCase()}
    </span>
  );
}

export const Time = ({ at }: { at: number | string }) => (
  <time dateTime={new Date(at).toISOString()}>{moment(at)}</time>
);

export const Elapsed = ({ since }: { since: number }) => <span class="figure">{duration(useCell(clock) - since)}</span>;

/** A failure that has no place of its own. The shell shows it. */
export const alarm = new Cell<string | undefined>(undefined);

/** Does something that the reader asked for, and raises the alarm if it fails. */
export async function attempt(act: () => unknown): Promise<void> {
  alarm.value = undefined;
  try {
    await act();
  } catch (cause) {
    alarm.value = (cause as Error).message;
  }
}

interface ButtonProps extends Parent {
  icon?: LucideIcon;
  /** Its name, when it shows only an icon. */
  label?: string;
  kind?: "primary" | "danger" | "quiet";
  disabled?: boolean;
  /** While a promise that this returns is pending, the button is busy. Its failure is shown. */
  onClick(): unknown;
}

export function Button({ icon: Icon, label, kind, disabled, onClick, children }: ButtonProps) {
  const { isBusy, run } = useAction();
  return (
    <button
      type="button"
      class={`button ${kind ?? ""} ${children ? "" : "square"}`}
      aria-label={label}
      title={label}
      aria-busy={isBusy}
      aria-disabled={isBusy}
      disabled={disabled}
      onClick={() => run(() => attempt(onClick))}
    >
      {Icon && <Icon />}
      {children}
    </button>
  );
}

export function Notice({ tone = "bad", children }: Parent & { tone?: "bad" | "warn" }) {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {tone === "bad" ? <CircleAlert /> : <TriangleAlert />}
      <div>{children}</div>
    </div>
  );
}

export function Empty({
  icon: Icon,
  title,
  text,
  children,
}: Parent & { icon: LucideIcon; title: string; text?: string }) {
  return (
    <div class="empty">
      <span class="emblem">
        <Icon />
      </span>
      <h2>{title}</h2>
      {text && <p>{text}</p>}
      {children && <div class="row">{children}</div>}
    </div>
  );
}

/** A query's data, or its loading or error state. Data that could not be refreshed is shown under the error. */
export function Loaded<T>({ query, children }: { query: Query<T>; children(data: T): ComponentChildren }) {
  const { data, error, reload } = query;
  // The shell says when the connection is lost.
  const isTold = data !== undefined && (error as { code?: string } | undefined)?.code === "UNREACHABLE";
  return (
    <>
      {error && !isTold && (
        <div class="failure">
          <Notice>{error.message}</Notice>
          <Button onClick={reload}>{common.retry}</Button>
        </div>
      )}
      {data !== undefined && children(data)}
      {data === undefined && !error && (
        <div class="skeleton" role="status" aria-label={common.loading}>
          <i />
          <i />
          <i />
        </div>
      )}
    </>
  );
}

export function Card({ title, aside, children }: Parent & { title: string; aside?: ComponentChildren }) {
  return (
    <section class="card">
      <header class="row">
        <h3 class="grow">{title}</h3>
        {aside}
      </header>
      {children}
    </section>
  );
}

/** Labelled values. Those that are absent are left out. */
export function Facts({ items }: { items: [string, ComponentChildren][] }) {
  const present = items.filter(([, value]) => value != null && value !== false && value !== "");
  return (
    <dl class="facts">
      {present.map(([label, value]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Tabs({ label, tabs, current }: { label: string; tabs: [string, string][]; current: string }) {
  return (
    <nav class="tabs" aria-label={label}>
      {tabs.map(([href, title]) => (
        <a key={href} href={href} aria-current={href === current ? "true" : undefined}>
          {title}
        </a>
      ))}
    </nav>
  );
}
