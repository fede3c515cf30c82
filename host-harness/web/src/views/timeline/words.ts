import { common, words } from "../../lib/words.ts";
import type { Timeline } from "./types.ts";

export const t = words({
  title: ["Timeline", "时间线"],
  off: ["The timeline is off", "时间线未开启"],
  about: [
    "See who worked, and who waited on whom. It records ids, names and times, and never what was said.",
    "查看谁在工作、谁在等谁。只记录 ID、名称和时间，不记录消息内容。",
  ],
  turnOn: ["Start recording", "开始记录"],
  turnOff: ["Turn off", "关闭"],
  offTitle: ["Turn the timeline off?", "关闭时间线？"],
  offText: ["What it has recorded, in every session, is deleted.", "所有会话中已记录的内容都会被删除。"],
  quiet: ["Nothing happened in this time", "这段时间没有活动"],
  quietText: [
    "Work appears here as it happens. A longer window shows older work.",
    "工作会实时显示在这里。选择更长的时间范围可查看更早的工作。",
  ],
  window: ["Window", "时间范围"],
  lastMinutes: [(count: number) => `Last ${count} minutes`, (count: number) => `最近 ${count} 分钟`],
  lastHours: [
    (count: number) => (count === 1 ? "Last hour" : `Last ${count} hours`),
    (count: number) => `最近 ${count} 小时`,
  ],
  since: [
    (time: string) => `Nothing is known of the time before ${time}`,
    (time: string) => `${time} 之前的情况未记录`,
  ],
  truncated: [
    "Only the newest turns and messages are drawn. The figures count them all.",
    "只绘制了最新的轮次和消息，统计数字包含全部。",
  ],
  lanes: ["Swimlanes", "泳道"],
  skip: ["Skip quiet time", "跳过空闲时段"],
  skipped: [(time: string) => `${time} of quiet skipped`, (time: string) => `跳过了 ${time} 的空闲`],
  zoomIn: ["Zoom in", "放大"],
  zoomOut: ["Zoom out", "缩小"],
  fit: ["Fit", "适应窗口"],
  help: [
    "Drag or use ← → to pan. Ctrl and the wheel, or + and −, zoom. Point at anything for its times.",
    "拖动或按 ← → 平移；Ctrl 加滚轮或按 + − 缩放。指向任意元素可查看时间。",
  ],
  turn: ["Turn", "轮次"],
  tool: ["Tool call", "工具调用"],
  request: ["Request", "请求"],
  reply: ["Reply", "回复"],
  message: ["Message", "消息"],
  open: ["Still waiting", "仍在等待"],
  waiting: [(time: string) => `awaited for ${time}`, (time: string) => `已被等待 ${time}`],
  round: [(round: number) => `Round ${round}`, (round: number) => `第 ${round} 轮`],
  run: ["Run", "运行"],
  lost: ["the host stopped, so its true end is unknown", "宿主已停止，真实结束时间未知"],
  waits: ["Who waits on whom", "谁在等谁"],
  noWaits: ["No request has been sent.", "还没有发出请求。"],
  waitsNote: [
    "A wait runs from when a request was queued, not from when it was read. Times count answered requests only.",
    "等待时间从请求入队算起，而非从被读取算起。只统计已回复的请求。",
  ],
  pair: ["Asker → asked", "请求方 → 被请求方"],
  requests: ["Requests", "请求数"],
  unanswered: ["Unanswered", "未回复"],
  median: ["Median", "中位数"],
  slowest: ["Slowest", "最慢"],
  total: ["Total", "合计"],
  utilisation: ["Utilisation", "利用率"],
  who: ["Who", "成员"],
  share: ["Against the busiest", "相对最忙者"],
  model: ["Model", "模型"],
  tools: ["Tools", "工具"],
  idle: ["No running turn", "无进行中的轮次"],
  utilisationNote: [
    "“Model” is turn time outside tool calls, not a measured latency. “No running turn” does not mean waiting.",
    "“模型”指轮次中工具调用以外的时间，并非实测的模型延迟。“无进行中的轮次”不等于在等待。",
  ],
  showAll: [(count: number) => `Show all ${count}`, (count: number) => `显示全部 ${count} 项`],
});

export type Namer = (lane: string) => string;

export function namer({ lanes }: Timeline): Namer {
  const own: Record<string, string> = { you: common.you, main: common.coordinator };
  const names = new Map(lanes.map(({ id, name, kind }) => [id, own[kind] ?? name]));
  return (lane) => names.get(lane) ?? lane;
}
