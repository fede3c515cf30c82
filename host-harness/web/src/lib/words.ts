// The page's text. Each entry is an English and a Chinese form, of the same type.

import { savedCell } from "./cell.ts";

export const language = savedCell<"en" | "zh">(
  "localStorage",
  "language",
  navigator.language.startsWith("zh") ? "zh" : "en",
);

type Entry = string | ((...values: never[]) => string);
type Form<English> = English extends string ? string : English;
type InStep<T extends Record<string, [Entry, Entry]>> = { [Key in keyof T]: [unknown, Form<T[Key][0]>] };

/** Gives an object whose fields are always in the present language. */
export function words<T extends Record<string, [Entry, Entry]>>(table: T & InStep<T>) {
  const get = (_: object, key: string) => table[key]?.[language.value === "zh" ? 1 : 0];
  return new Proxy({}, { get }) as { readonly [Key in keyof T]: Form<T[Key][0]> };
}

export const common = words({
  cancel: ["Cancel", "取消"],
  close: ["Close", "关闭"],
  save: ["Save", "保存"],
  create: ["Create", "创建"],
  edit: ["Edit", "编辑"],
  delete: ["Delete", "删除"],
  export: ["Export", "导出"],
  stop: ["Stop", "停止"],
  run: ["Run", "运行"],
  retry: ["Try again", "重试"],
  back: ["Back", "返回"],
  name: ["Name", "名称"],
  model: ["Model", "模型"],
  runner: ["Agent loop", "运行器"],
  provider: ["Provider", "提供方"],
  members: ["Members", "成员"],
  tokens: ["Tokens", "Token"],
  task: ["Task", "任务"],
  you: ["You", "你"],
  coordinator: ["Coordinator", "协调者"],
  loading: ["Loading…", "加载中…"],
  earlier: ["Show earlier", "显示更早内容"],
  more: ["Show more", "显示更多"],
  none: ["None", "无"],
  advanced: ["More options", "更多选项"],
  noMatch: ["Nothing matches", "没有匹配项"],
  scripted: ["Scripted", "脚本回答"],
  memberCount: [(count: number) => `${count} member${count === 1 ? "" : "s"}`, (count: number) => `${count} 名成员`],
});
