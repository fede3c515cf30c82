import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { becomes, until } from "../hosts/support/scratch.ts";
import { counts, follow, press, sees, send, submit, visit } from "./support/browser.ts";
import { finishRun, handoff, PLAN, RECIPE, roleOf } from "./support/sample.ts";

test("a team is formed, run, answered, paused and closed", async (t) => {
  const { site, page } = await visit(t, "teams");
  for (const name of ["Ann", "Bo"]) await site.call("agent", { action: "start", name });
  await press(page, "New team");
  for (const name of ["Bo", "Ann"]) await page.getByRole("checkbox", { name }).check();
  await submit(page, "Create", { Name: "Jury", Brief: "Judge pears.", "Ann's role": "For", "Bo's role": "Against" });
  await press(page, "Run");
  await submit(page, "Run", { "What each member is asked": "Are they ripe?", Rounds: "3" });
  const first = (await site.asked("You are Bo")).begin("Not yet");
  await sees(page, "Not yet");
  first.say(", I think.");
  await sees(page, "1 of 6 answers");
  await press(page, "Reply to #1");
  await send(page, "Why not?");
  await page.locator(".message", { hasText: "Why not?" }).getByText("Not yet, I think.").waitFor();
  const second = await site.asked("You are Ann");
  await press(page, "Pause");
  await sees(page, "the user paused it");
  second.say("They are.");
  await sees(page, "2 of 6 answers");
  await press(page, "Close the team");
  await submit(page, "Close the team");
  await counts(page.locator(".composer"), 0);
  await counts(page.locator(".message"), 3);
});

test("a team's messages are paged backwards, a long one is read to its end, and drafts are kept per team", async (t) => {
  const { site, page } = await visit(t, "teams");
  for (const name of ["Long", "Short"]) {
    await site.call("agent", { action: "start", name });
    await site.call("team", { action: "create", name, brief: "Talk.", members: [{ agentId: name, role: "Talker" }] });
  }
  for (let seq = 1; seq < 60; seq++) await site.call("post", { teamId: "Long", text: `Post ${seq}.` });
  await site.call("post", { teamId: "Long", text: `${"word ".repeat(4000)}finis` });
  await follow(page, "Short");
  await page.locator(".composer textarea").fill("A draft");
  await follow(page, "Long");
  await counts(page.locator(".message"), 30);
  assert.equal(await page.locator(".composer textarea").inputValue(), "");
  await press(page, "Show more");
  await until(
    "the first piece has come",
    async () => (await page.locator(".message").last().innerText()).length > 15_000,
  );
  await press(page, "Show more");
  await sees(page, "finis");
  await press(page, "Show earlier");
  await counts(page.locator(".message"), 60);
  const isInView = (text: string) =>
    page.getByText(text).evaluate((post) => Math.abs(post.getBoundingClientRect().top - 400) < 400);
  await until("the reader keeps their place", () => isInView("Post 31."));
  const seqs = Array.from({ length: 60 }, (_, index) => `#${index + 1}`);
  await becomes(() => page.locator(".message .figure").allInnerTexts(), seqs);
  await follow(page, "Short");
  await page.getByRole("heading", { name: "Short" }).waitFor();
  assert.equal(await page.locator(".composer textarea").inputValue(), "A draft");
});

test("a recipe is previewed, mapped and imported, and then edited, restored and exported", async (t) => {
  const { site, page } = await visit(t, "workflows");
  const choose = (text: string) =>
    page
      .getByLabel("A recipe or a backup")
      .setInputFiles({ name: "team.json", mimeType: "", buffer: Buffer.from(text) });
  await press(page, "Import");
  await choose("{ nonsense");
  await sees(page, "team.json is not valid JSON");
  const recipe = structuredClone(RECIPE);
  recipe.agents[0].provider = "faraway";
  await choose(`\ufeff${JSON.stringify(recipe, undefined, 2).replaceAll("\n", "\r\n")}`);
  await page.getByLabel("Preview").getByText("Feature delivery").waitFor();
  assert.deepEqual((await site.call("workflow", { action: "list" })).workflows, []);
  await submit(page, "Import", { "Model for Architect": "local/org/big" });
  await sees(page, "local/org/big");

  await press(page, "Edit");
  await submit(page, "Save", { Name: "Shipping" });
  await sees(page, "Version 2");
  const saved = async () => (await site.call("workflow", { action: "list" })).workflows;
  assert.deepEqual(await saved(), [{ ...RECIPE.squad, name: "Shipping" }]);
  await press(page, "Restore");
  await page.getByLabel("Preview").getByText("Shipping").waitFor();
  await submit(page, "Restore");
  await sees(page, "Version 3");
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Export")]);
  assert.deepEqual(JSON.parse(readFileSync(await download.path(), "utf8")).squad, RECIPE.squad);

  const [backup] = await Promise.all([page.waitForEvent("download"), press(page, "Download a backup")]);
  await follow(page, "Member library");
  await press(page, "New member");
  await submit(page, "Save", { Name: "Critic", Role: "Find faults." });
  await page.getByRole("heading", { name: "Critic" }).waitFor();
  const critic = async () => (await site.call("workflow", { action: "members" })).members.at(-1);
  const definition = { ...(await critic()), runner: "pi", maxTokens: 500, toolScope: { allow: ["read", "grep"] } };
  await site.call("workflow", { action: "save-member", definition });
  await sees(page, "read, grep");
  await press(page, "Edit");
  await submit(page, "Save", { Role: "Find more faults." });
  assert.deepEqual(await critic(), { ...definition, systemPrompt: "Find more faults." });
  await follow(page, "Workflows");
  await press(page, "New workflow");
  await page.getByRole("checkbox", { name: "Critic" }).check();
  await submit(page, "Save", { Name: "Critique" });
  await page.getByRole("heading", { name: "Critique" }).waitFor();
  await press(page, "Import");
  await choose(readFileSync(await backup.path(), "utf8"));
  await page.getByLabel("If it is already here").selectOption("replace");
  await sees(page, "Workflows: 1 · Members: 1");
  await submit(page, "Import");
  assert.deepEqual(await saved(), [RECIPE.squad]);
});

test("a message goes to the chosen workflow, whose run is drawn live, stopped and retried", async (t) => {
  const { site, page } = await visit(t, "chat");
  await site.call("workflow", { action: "import", document: RECIPE, expectedRevision: 0 });
  const mode = async () => (await site.call("workflow", { action: "mode" })).session.state;
  for (const name of ["Solo", "Inherited", "Team"]) {
    await page.getByRole("radio", { name }).click();
    await until(`the mode is ${name}`, async () => (await mode()) === name.toLowerCase());
    await page.getByRole("radio", { name, checked: true }).waitFor();
  }
  await send(page, "Add refunds.");
  (await site.asked("Add refunds.")).say(PLAN);
  await follow(page, "Add refunds.");
  const node = (name: string) => page.getByRole("button", { name }).waitFor();
  await node("Architect, Running");
  await node("Writer, Pending, after Backend, Frontend");
  await counts(page.locator(".graph path[marker-end]"), 4);
  (await site.asked(roleOf("Architect"))).say(handoff("Use one table."));
  await page.getByRole("button", { name: "Architect, Completed" }).click();
  await sees(page, "Use one table.");
  const working = [await site.asked(roleOf("Backend")), await site.asked(roleOf("Frontend"))];
  await press(page, "Stop");
  await submit(page, "Stop");
  await Promise.all(working.map((request) => request.abandoned()));
  await node("Backend, Cancelled");

  await press(page, "Retry what failed");
  await sees(page, "A retry of an earlier run");
  await finishRun(site, 1);
  await sees(page, "Nothing tests a refund larger");
  await page.locator(".round", { hasText: "Review 2 by Reviewer" }).getByText("Approved", { exact: true }).waitFor();

  await page.getByRole("row", { name: /Repair by Backend.*110/ }).waitFor();
});
