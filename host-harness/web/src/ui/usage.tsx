// Token use, as bars. Tokens that a provider did not report are never drawn as none.

import { number } from "../lib/format.ts";
import type { Usage } from "../lib/types.ts";
import { common, words } from "../lib/words.ts";

const t = words({
  uncachedInputTokens: ["Input", "输入"],
  cacheReadTokens: ["Cache read", "缓存读取"],
  cacheWriteTokens: ["Cache write", "缓存写入"],
  outputTokens: ["Output", "输出"],
  unused: ["No model has been called yet.", "尚未调用模型。"],
  unmetered: [
    (calls: number) => `The provider reported no tokens for ${calls} of the calls.`,
    (calls: number) => `有 ${calls} 次调用的 token 用量未由提供方报告。`,
  ],
});

const BUCKETS = ["uncachedInputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens"] as const;

export function TokenChart({ rows: given }: { rows: [string, Usage | undefined][] }) {
  const rows = given.filter((row): row is [string, Usage] => Boolean(row[1]?.modelCalls));
  if (rows.length === 0) return <p class="muted">{t.unused}</p>;
  const most = Math.max(1, ...rows.map(([, usage]) => usage.totalTokens ?? 0));
  const sum = (field: keyof Usage) => {
    const known = rows.flatMap(([, usage]) => usage[field] ?? []);
    return known.length > 0 ? known.reduce((total, value) => total + value) : undefined;
  };
  const unmetered = sum("unmeteredCalls") ?? 0;
  return (
    <>
      <table class="chart" aria-label={common.tokens}>
        <tbody>
          {rows.map(([label, usage], index) => (
            <tr key={index}>
              <th scope="row" class="clip">
                {label}
              </th>
              <td>
                <div class="bar">
                  {BUCKETS.map((bucket, series) => (
                    <i
                      key={bucket}
                      class={`series${series}`}
                      style={{ width: `${(100 * (usage[bucket] ?? 0)) / most}%` }}
                      title={`${t[bucket]} ${number(usage[bucket])}`}
                    />
                  ))}
                </div>
              </td>
              <td class="figure">{number(usage.totalTokens)}</td>
            </tr>
          ))}
        </tbody>
      </table>
      <ul class="legend small">
        {BUCKETS.map((bucket, series) => (
          <li key={bucket}>
            <i class={`series${series}`} />
            {t[bucket]} <span class="figure">{number(sum(bucket))}</span>
          </li>
        ))}
      </ul>
      {unmetered > 0 && <p class="muted small">{t.unmetered(unmetered)}</p>}
    </>
  );
}
