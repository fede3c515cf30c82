// Every view with realistic content. SCREENSHOTS=FOLDER also saves a picture of each.

import { join } from "node:path";
import { test } from "node:test";
import axe from "axe-core";
import type { Page } from "playwright-core";
import { startRelay } from "../hosts/support/relay.ts";
import { becomes } from "../hosts/support/scratch.ts";
import { counts, follow, press, sees, visit } from "./support/browser.ts";
import { fill } from "./support/sample.ts";
import { befriend, planTrip } from "./support/trip.ts";

const LOOKS = [
  { name: "wide", size: { width: 1280, height: 800 }, colorScheme: "light" },
  { name: "narrow", size: { width: 390, height: 780 }, colorScheme: "dark" },
] as const;

const open = (page: Page, path: string) => page.evaluate((path) => location.assign(`#/${path}`), path);

async function faults(page: Page): Promise<string[]> {
  await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn))));
  const { violations } = await page.evaluate<axe.AxeResults>("axe.run({ resultTypes: ['violations'] })");
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  const isTooWide = () =>
    [...document.querySelectorAll("html, .scroll")].some((box) => box.scrollWidth > box.clientWidth);
  const found = serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
  return (await page.evaluate(isTooWide)) ? [...found, "it scrolls sideways"] : found;
}

async function check(page: Page, name: string): Promise<void> {
  await counts(page.locator(".skeleton"), 0);
  for (const { name: look, size, colorScheme } of LOOKS) {
    await page.setViewportSize(size);
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    // The page takes some frames to follow the window.
    await becomes(async () => (await faults(page)).map((fault) => `${name}, ${look}: ${fault}`), []);
    if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${look}.png`) });
  }
  await page.setViewportSize(LOOKS[0].size);
}

test("every view fits wide and narrow windows, light and dark, with no serious fault of accessibility", async (t) => {
  const { site, page } = await visit(t, "specialists");
  await page.evaluate(axe.source);
  await sees(page, "No specialists yet");
  await check(page, "empty");
  await site.call("timeline", { action: "on" });
  const { agentId, teamId, endedRun, liveRun } = await fill(site);
  const views = [
    ["chat", "chat", "finished later by phone"],
    ["specialists", "specialists", "Archivist"],
    ["specialist", `specialists/${agentId}`, "abandoned at checkout"],
    ["records", `specialists/${agentId}/records`, "tool/result"],
    ["team", `teams/${teamId}`, "31% of morning"],
    ["members", `teams/${teamId}/members`, "weakest assumption"],
    ["workflow", "workflows/saved/delivery", "Version 1"],
    ["member", "workflows/members/Backend", "Used by"],
    ["live-run", `runs/${liveRun}`, "Add the refunds endpoint"],
    ["ended-run", `runs/${endedRun}`, "Each claim now has a test"],
    ["rounds", "timeline", "Who waits on whom"],
    ["workspace", "workspace", "local/m"],
  ];
  for (const [name, path, words] of views) {
    await open(page, path);
    await sees(page, words);
    await check(page, name);
  }
  await open(page, "history");
  await page.getByLabel("Search exact words").fill("checkout");
  await page.getByText("Filters").click();
  await page.locator("mark").first().click();
  await sees(page, "Part of");
  await check(page, "history");

  await open(page, "workflows/saved/delivery");
  await press(page, "Edit");
  await check(page, "editor");
  await page.keyboard.press("Escape");
  await press(page, "切换到中文");
  await follow(page, "团队");
  await follow(page, "Pricing review");
  await sees(page, "第 2/3 轮");
  await check(page, "chinese");
});

test("so do the tree, the timeline and social", async (t) => {
  const { site, page } = await visit(t, "timeline");
  const relay = await startRelay();
  t.after(() => relay.close());
  await page.evaluate(axe.source);
  const { travelId } = await planTrip(site);
  await sees(page, "Still waiting");
  await sees(page, "Travel → Hotels");
  await check(page, "timeline");
  const { chatId, friend } = await befriend(site, relay.url);
  t.after(() => friend.pbot("stop").then(() => friend.remove()));
  for (const [name, path, words] of [
    ["friend", `bots/chat/${chatId}`, "wants to send a message"],
    ["bots", "bots", "Choose a bot"],
    ["bot", `bots/bot/${travelId}`, "for three nights"],
    ["sharing", `bots/bot/${travelId}/sharing`, "Run shell commands"],
    ["tree", "bots/tree", "On request"],
    ["social", "bots/social", "Last heard"],
  ]) {
    await open(page, path);
    await sees(page, words);
    await check(page, name);
  }
  await press(page, "切换到中文");
  await follow(page, "时间线");
  await sees(page, "谁在等谁");
  await check(page, "timeline-chinese");
});
