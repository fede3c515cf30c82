// Measures the page while a large team streams. Usage: node bench.ts SPECIALISTS MESSAGES REPEATS; prints JSON.

import type { Page } from "playwright-core";
import { until } from "../hosts/support/scratch.ts";
import { launch } from "./support/chromium.ts";
import { Site } from "./support/site.ts";

const PIECES_PER_SECOND = 20;
const TYPED = "How does the page feel while everyone is talking at once, and a long way down? ";
const POST = "The **evidence** supports the claim, within the stated limits:\n\n- one reason\n- and `another`";

interface Figures {
  firstContent: number;
  keys: number[];
  longestTask: number;
}

const [specialists, messages, repeats] = process.argv.slice(2).map(Number);
const quantile = (values: number[], share: number) =>
  values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))];

async function fill(site: Site): Promise<{ teamId: string; agentId: string }> {
  const members = [];
  for (let number = 1; number <= specialists; number++) {
    members.push({
      agentId: (await site.call("agent", { action: "start", name: `S${number}` })).agentId,
      role: "Talk",
    });
  }
  const { teamId } = await site.call("team", { action: "create", name: "Crowd", brief: "Talk.", members });
  let left = messages;
  const poster = async () => {
    while (left-- > 0) await site.call("post", { teamId, text: POST });
  };
  await Promise.all(Array.from({ length: 8 }, poster));
  const batch = { instruction: "Talk.", mode: "parallel", rounds: 1, maxConcurrent: specialists };
  await site.call("team", { action: "run", teamId, ...batch });
  await until("every member calls the model", () => site.model.waiting.length === specialists);
  return { teamId, agentId: members[0].agentId };
}

/** In the page: notes when `selector` is first drawn, and how long each key waits for its frame. */
function observe(selector: string): void {
  const figures: Figures = { firstContent: 0, keys: [], longestTask: 0 };
  const afterFrame = (note: () => void) => requestAnimationFrame(() => setTimeout(note));
  const watcher = new MutationObserver(() => {
    if (!document.querySelector(selector)) return;
    watcher.disconnect();
    afterFrame(() => Object.assign(figures, { firstContent: performance.now() }));
  });
  watcher.observe(document, { childList: true, subtree: true });
  addEventListener("keydown", ({ timeStamp }) => afterFrame(() => figures.keys.push(performance.now() - timeStamp)));
  new PerformanceObserver((tasks) => {
    const late = tasks.getEntries().filter(() => figures.keys.length > 0);
    figures.longestTask = Math.max(figures.longestTask, ...late.map(({ duration }) => duration));
  }).observe({ type: "longtask" });
  Object.assign(window, { figures });
}

async function measure(page: Page, url: string, selector: string) {
  await page.addInitScript(observe, selector);
  await page.goto(url);
  await until("it shows content", () => page.evaluate("figures.firstContent"));
  await page.getByText("more words").first().waitFor();
  await page.locator(".composer textarea").pressSequentially(TYPED, { delay: 30 });
  const { firstContent, keys, longestTask } = await page.evaluate<Figures>("figures");
  const elements = await page.locator("*").count();
  return { firstContent, keyMedian: quantile(keys, 0.5), key95: quantile(keys, 0.95), longestTask, elements };
}

const [site, browser] = [await Site.start(), await launch()];
let talking: NodeJS.Timeout | undefined;
try {
  const { teamId, agentId } = await fill(site);
  talking = setInterval(
    () => site.model.waiting.map((request) => request.begin("more words ")),
    1000 / PIECES_PER_SECOND,
  );
  const views = { team: [`teams/${teamId}`, ".message .markdown"], specialist: [`specialists/${agentId}`, ".message"] };
  const results: Record<string, object> = {};
  for (const [name, [path, selector]] of Object.entries(views)) {
    const runs: Record<string, number>[] = [];
    for (let run = 0; run < repeats; run++) {
      const page = await browser.newPage({ locale: "en" });
      runs.push(await measure(page, `${site.url}#/${path}`, selector));
      await page.close();
    }
    const median = (figure: string) => [
      figure,
      quantile(
        runs.map((run) => run[figure]),
        0.5,
      ),
    ];
    results[name] = Object.fromEntries(Object.keys(runs[0]).map(median));
  }
  console.log(JSON.stringify(results));
} finally {
  clearInterval(talking);
  await browser.close();
  await site.close();
}
