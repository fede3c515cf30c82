import { words } from "../../lib/words.ts";

export const t = words({
  title: ["History", "历史"],
  search: ["Search exact words", "搜索原文"],
  filters: ["Filters", "筛选"],
  host: ["Host", "来源"],
  anyHost: ["Any", "全部"],
  from: ["From", "起始日期"],
  to: ["To", "截止日期"],
  session: ["Session", "会话"],
  exchange: ["Exchange", "对话"],
  summary: ["Summary", "摘要"],
  found: [(count: string) => `${count} found`, (count: string) => `共 ${count} 条`],
  none: ["No history yet", "还没有历史记录"],
  pick: ["Search everything that was said", "搜索所有对话"],
  about: [
    "Exchanges of every session are here, from pbot, pi and dsh. A summary is only a lead: check the exchanges under it.",
    "这里有 pbot、pi 和 dsh 各会话的对话。摘要只是线索，请核对其下的原始对话。",
  ],
  parents: ["Part of", "所属"],
  children: ["Contains", "包含"],
  unwritten: ["This summary is yet to be written.", "此摘要尚未生成。"],
  searchHere: ["Search this session", "在此会话中搜索"],
  user: ["User", "用户"],
  delegated: ["Task", "任务"],
  assistant: ["Assistant", "助手"],
});
