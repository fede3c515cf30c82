// The tree and the timeline.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { until } from "../hosts/support/scratch.ts";
import { counts, follow, press, sees, send, submit, visit } from "./support/browser.ts";

test("bots are made, edited, moved, written to, stopped and deleted", async (t) => {
  const { site, page } = await visit(t, "bots");
  const twig = (name: string) => page.getByRole("treeitem", { name: new RegExp(`^${name}`) });
  await press(page, "Turn the tree on");
  await press(page, "New bot");
  await submit(page, "Create", { Name: "Travel", Role: "plan journeys" });
  await page.getByLabel("Message Travel").waitFor();
  await press(page, "Add a bot under it");
  await submit(page, "Create", { Name: "Trains", Role: "book <b>rail</b> tickets" });
  await page.getByLabel("Message Trains").waitFor();
  await sees(twig("Trains"), "book <b>rail</b> tickets");
  assert.equal(await twig("Trains").getAttribute("aria-level"), "3");

  await send(page, "Find the first train.");
  const asked = (await site.asked("Find the first train.")).begin("The 6:12");
  await sees(page, "The 6:12");
  await sees(twig("Trains"), "Working");
  await twig("Travel").press("ArrowLeft");
  await sees(twig("Travel"), "1 working beneath");
  await counts(twig("Trains"), 0);
  await page.keyboard.press("ArrowRight");
  await counts(twig("Trains"), 1);
  await press(page, "Stop");
  await submit(page, "Stop");
  await asked.abandoned();

  await press(page, "Edit");
  await submit(page, "Save", { Name: "Rail" });
  await press(page, "Move");
  await page.getByLabel("Under", { exact: true }).selectOption({ label: "Chief" });
  await submit(page, "Move");
  await until("it has moved", async () => (await twig("Rail").getAttribute("aria-level")) === "2");
  await press(page, "Delete");
  await submit(page, "Delete");
  await counts(twig("Rail"), 0);

  await twig("Chief").click();
  await send(page, "Who is there?");
  (await site.model.coordinator()).say("Only Travel.");
  await sees(page, "Only Travel.");
  await press(page, "Tree settings and log");
  await sees(page, /Deleted.*Rail/i);
  await press(page, "Tidy now");
  await sees(page, "The tree is tidy.");
});

test("a reorganisation is announced, and Undo takes it back", async (t) => {
  const { site, page } = await visit(t, "bots");
  await site.call("tree", { action: "on" });
  const roles = { Flights: "book travel flights", Hotels: "book travel hotels", Taxes: "file tax returns" };
  for (const [name, role] of Object.entries(roles))
    await site.call("tree", { action: "create", name, role, parent: "Chief" });
  await site.call("tree", { action: "on", maxChildren: 3 });
  await site.call("tree", { action: "create", name: "Garden", role: "water the roses" });
  await sees(page, "The tree was reorganised");
  await counts(page.locator("[aria-level='3']"), 3);
  await press(page, "Tree settings and log");
  await press(page, "Edit");
  await submit(page, "Save", { "Children of one bot": "8" });
  await press(page.getByRole("region", { name: "The tree was reorganised" }), "Undo");
  await counts(page.getByText("The tree was reorganised"), 0);
  await counts(page.locator("[aria-level='3']"), 0);
  await sees(page, "Outside the tree");
});

test("the timeline draws a delegation as it happens, zooms, exports and forgets", async (t) => {
  const { site, page } = await visit(t, "timeline");
  await press(page, "Start recording");
  await sees(page, "Nothing happened in this time");
  await site.call("tree", { action: "on" });
  await site.call("tree", { action: "create", name: "Travel", role: "plan journeys" });
  await site.call("session", { action: "send", text: "Plan a secret trip." });
  (await site.model.coordinator()).call("message_bot", { bot: "Travel", message: "Find a train." });
  (await site.model.coordinator()).say("Asked.");
  const travel = await site.model.specialist();
  await sees(page.getByRole("region", { name: "Still waiting" }), "Coordinator → Travel");
  await page.locator("path.open").first().waitFor({ state: "attached" });
  travel.say("The 9:04.");
  (await site.model.coordinator()).say("Leave at nine.");
  await counts(page.locator("path.open"), 0);
  await counts(page.locator(".turn.good"), 3);
  await counts(page.locator(".tool"), 1);
  await sees(page.getByRole("region", { name: "Utilisation" }), "Travel");

  const lanes = page.getByRole("region", { name: "Swimlanes" });
  const drawn = () => lanes.getByRole("img").innerHTML();
  const whole = await drawn();
  await lanes.press("+");
  await until("it is zoomed", async () => (await drawn()) !== whole);
  await press(page, "Fit");
  await until("it fits again", async () => (await drawn()) === whole);

  const members = [{ agentId: "Owl", role: "watch" }];
  await site.call("agent", { action: "start", name: "Owl" });
  await site.call("team", { action: "create", name: "Night", brief: "Keep watch", members });
  await site.call("team", { action: "run", teamId: "Night", instruction: "Look", mode: "parallel", rounds: 2 });
  for (const words of ["Dark.", "Dawn."]) (await site.model.specialist()).say(words);
  await counts(page.locator(".bracket"), 2);

  const [file] = await Promise.all([page.waitForEvent("download"), press(page, "Export")]);
  const trace = readFileSync(await file.path(), "utf8");
  assert(JSON.parse(trace).traceEvents.length > 3 && !trace.includes("secret"));
  await press(page, "Turn off");
  await submit(page, "Turn off");
  await sees(page, "The timeline is off");
});

test("with 585 bots and 2,000 turns, only what is in sight is drawn", async (t) => {
  const { site, page } = await visit(t, "chat");
  const ids = Array.from({ length: 585 }, (_, index) => index);
  const name = (index: number) => `Bot ${index}`;
  const parent = (index: number) => name((index - 1) >> 3);
  // The engine's own answers, made large: to run so many bots would take minutes.
  const tree = await site.call("tree", { action: "on" });
  tree.bots = ids.map((index) => ({
    ...tree.bots[0],
    botId: name(index),
    name: name(index),
    parentId: index ? parent(index) : null,
    children: ids.slice(index * 8 + 1, index * 8 + 9).map(name),
  }));
  const timeline = await site.call("timeline", { action: "show" });
  const turns = Array.from({ length: 2000 }, (_, index) => {
    const start = timeline.from + index * 100 + (index < 1000 ? 0 : 400_000);
    return { lane: name(index % 585), start, end: start + 9000, state: "completed", tools: [] };
  });
  Object.assign(timeline, {
    on: true,
    turns,
    lanes: ids.map((index) => ({ id: name(index), name: name(index), kind: "bot" })),
    active: [0, 1000].map((first) => [turns[first].start, turns[first + 999].end]),
    exchanges: turns.flatMap(({ lane: to, start: sentAt, end: endedAt, state }, id) =>
      id % 585 ? { id, from: parent(id % 585), to, sentAt, endedAt, state } : [],
    ),
  });
  await page.route("**/api/call", (route) => {
    const result = { tree, timeline }[route.request().postDataJSON().command as string];
    return result ? route.fulfill({ json: { result } }) : route.continue();
  });

  await follow(page, "Bots");
  await counts(page.getByRole("treeitem"), 9);
  await page.getByLabel("Find a bot").fill("bot 584");
  await counts(page.getByRole("treeitem"), 4);
  await follow(page, "Timeline");
  const lanes = page.getByRole("region", { name: "Swimlanes" });
  await lanes.press("End");
  await sees(lanes, /^Bot 584$/);
  assert((await lanes.locator("*").count()) < 1500);
  await counts(lanes.locator(".gap"), 1);
  await page.getByLabel("Skip quiet time").uncheck();
  await counts(lanes.locator(".gap"), 0);
});
