import assert from "node:assert/strict";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { DOT_PNG } from "../hosts/support/harness.ts";
import { FakePython } from "../hosts/support/python.ts";
import { becomes, until } from "../hosts/support/scratch.ts";
import { counts, follow, press, sees, send, submit, visit } from "./support/browser.ts";

test("the coordinator's answer streams in once, and its questions and approvals are decided on cards", async (t) => {
  const { site, page } = await visit(t, "chat");
  await send(page, "Plan the picnic.");
  const first = (await site.model.coordinator()).begin("Bring **pears**");
  await page.locator(".markdown strong", { hasText: "pears" }).waitFor();
  first.call("ask_user", { question: "Which day?" });
  await page.getByLabel("Your answer").fill("Sunday");
  await press(page, "Answer");
  const outside = join(site.scratch.home, "list.txt");
  assert.match(
    (await site.model.coordinator()).call("write", { path: outside, content: "pears" }).lastResult,
    /Sunday/,
  );
  await sees(page, "needs your approval");
  await press(page, "Reject");
  (await site.model.coordinator()).say("Sunday it is.");
  await counts(page.getByRole("button", { name: "Stop" }), 0);
  await sees(page, "Sunday it is.");
  await counts(page.locator(".working"), 0);
  const said = () => page.locator(".message .words").allInnerTexts();
  await becomes(said, ["Plan the picnic.", "Bring pears", "Sunday it is."]);
  assert(!existsSync(outside));

  await send(page, "And the drinks?");
  const second = await site.model.coordinator();
  await press(page, "Stop");
  await second.abandoned();
  await sees(page, "Cancelled");
});

test("a busy specialist shows its tool, time and spend, and takes a correction with its work intact", async (t) => {
  const { site, page } = await visit(t, "specialists");
  await press(page, "New specialist");
  await submit(page, "Create", { Name: "Digger", "First task": "Dig the bed." });
  (await site.model.specialist()).call("bash", { command: "until test -e go; do sleep 0.05; done; echo dug" });
  await page.locator(".working").getByText("Running bash").waitFor();
  const elapsed = page.locator(".working .figure");
  const first = await elapsed.innerText();
  await until("the time moves on", async () => (await elapsed.innerText()) !== first);
  await sees(page, "local/m · 110 tokens");
  await send(page, "Only the north half.");
  await sees(page, "Queued");
  site.scratch.write("go", "");
  const next = (await site.model.specialist()).say("The north half is dug.");
  assert.match(next.transcript, /Dig the bed\..*dug.*Only the north half\./s);
  await sees(page, "The north half is dug.");
  await counts(page.getByText("Only the north half."), 1);

  await follow(page, "Records");
  await page.getByText("tool/result").click();
  await sees(page, '"callId"');
});

test("specialists are renamed, stopped, resumed and filtered, and each keeps its own draft and files", async (t) => {
  const { site, page } = await visit(t, "specialists");
  for (const name of ["Ann", "Cy"]) await site.call("agent", { action: "start", name });
  const box = page.locator(".composer textarea");
  await follow(page, "Ann");
  await page.getByLabel("Message Ann").fill("For Ann");
  await page.locator("input[type=file]").setInputFiles([
    { name: "梨.txt", mimeType: "text/plain", buffer: Buffer.from("\ufeffeleven pears\r\n") },
    { name: "dot.png", mimeType: "image/png", buffer: Buffer.from(DOT_PNG, "base64") },
    { name: "junk.bin", mimeType: "", buffer: Buffer.from([0, 255, 0]) },
  ]);
  await follow(page, "Cy");
  assert.equal(await page.getByLabel("Message Cy").inputValue(), "");
  await box.fill("For Cy");
  await follow(page, "Ann");
  await page.getByLabel("Message Ann").press("Enter");
  await sees(page, "files: junk.bin is neither");
  await press(page, "Remove junk.bin");
  await press(page, "Send");
  const { transcript, body } = (await site.model.specialist()).say("Seen.");
  assert.match(transcript, /For Ann.*eleven pears/s);
  assert.match(JSON.stringify(body), /data:image\/png;base64,iVBOR/);
  await page.locator(".message .chip", { hasText: "梨.txt" }).waitFor();
  await counts(page.locator(".composer .chip"), 0);
  assert.deepEqual(
    [readdirSync(site.scratch.root), readdirSync(site.scratch.env.TMPDIR).filter((name) => name.includes("attached"))],
    [[".pbot"], []],
  );

  await follow(page, "Cy");
  await page.reload();
  assert.equal(await page.getByLabel("Message Cy").inputValue(), "For Cy");
  await press(page, "Rename");
  await submit(page, "Save", { Name: "Bea" });
  await press(page, "Stop");
  const listed = page.getByRole("list", { name: "Specialists" }).locator("strong");
  const shows = (name: string) => becomes(() => listed.allInnerTexts(), [name]);
  await page.getByLabel("State").selectOption("stopped");
  await shows("Bea");
  await page.getByLabel("State").selectOption("");
  await page.getByLabel("Filter by name").fill("aN");
  await shows("Ann");
  await page.getByLabel("Give Bea a task to resume it").press("Enter");
  assert.match((await site.model.specialist()).transcript, /For Cy/);
});

test("markup in names and answers stays text, and nothing is fetched for an image", async (t) => {
  const { site, page } = await visit(t, "specialists");
  const elsewhere: string[] = [];
  page.on("request", (request) => request.url().includes("pixel") && elsewhere.push(request.url()));
  const name = "<img src=pixel onerror=alert(1)>";
  await site.call("agent", { action: "start", name, message: "<b>Hello</b>" });
  const pixel = `${site.address}pixel.png`;
  const markup = `<script>alert(1)</script>\n\nSee <img src="${pixel}"> and <code><i>this</i></code>`;
  (await site.model.specialist()).say(`${markup}\n\n![chart](${pixel}) [run](javascript:alert(1)) [here](/api/events)`);
  await follow(page, name);
  await page.getByRole("heading", { name }).waitFor();
  for (const text of ["<b>Hello</b>", ...markup.split("\n\n")]) await sees(page, text);
  assert.equal(await page.locator("main :is(img, script, b), .markdown :is(i, code)").count(), 0);
  assert.equal(await page.getByRole("link", { name: "chart" }).getAttribute("href"), pixel);
  assert.equal(await page.locator(".markdown a[href]:not([href^='http://'])").count(), 0);
  assert.deepEqual(elsewhere, []);
});

test("the workspace is set up, Python is retried after a failure, and history is searched", async (t) => {
  const { site, page } = await visit(t, "workspace");
  const python = new FakePython(site.scratch);
  await site.stopServing();
  await site.scratch.pbot("stop");
  await site.serve();
  await page.goto(`${site.url}#/workspace`);
  await press(page, "Set up the project");
  await sees(page, /Created .*AGENTS\.md/);
  site.scratch.write(python.fault, "no wheels today");
  await press(page, "Prepare Python");
  await page.locator(".card").getByText("no wheels today").waitFor();
  rmSync(python.fault);
  await press(page, "Try again");
  await sees(page, "Check and repair");

  for (const text of ["Where are the PEARS (ripe)?", "And the plums?"]) {
    const { requestId } = await site.call("session", { action: "send", text });
    (await site.model.coordinator()).say("In the shed.");
    await site.call("session", { action: "wait", requestId });
  }
  await page.getByRole("row", { name: /local\/m.*220/ }).waitFor();
  await follow(page, "History");
  await page.getByLabel("Search exact words").fill("pears (r");
  await page.locator("mark", { hasText: "PEARS (r" }).click();
  await page.locator(".message mark", { hasText: "PEARS (r" }).waitFor();
  await page.locator(".card", { hasText: "Part of" }).getByRole("link").click();
  await page.locator(".card", { hasText: "Contains" }).getByRole("link", { name: "plums" }).waitFor();
  await page.getByText("Filters").click();
  await page.getByLabel("Host").selectOption("pi");
  await sees(page, "Nothing matches");
  await page.getByLabel("Host").selectOption("pbot");
  await sees(page, "1 found");
  await page.getByLabel("To", { exact: true }).fill("2001-01-01");
  await sees(page, "0 found");
  assert.deepEqual(site.model.waiting, []);
});

test("the keyboard alone reaches a view, a dialog and a list", async (t) => {
  const { site, page } = await visit(t, "chat");
  const tabTo = async (name: string) => {
    const focused = () => page.evaluate(() => document.activeElement?.ariaLabel ?? document.activeElement?.textContent);
    await until(
      `${name} has the focus`,
      async () => (await focused()) === name || void (await page.keyboard.press("Tab")),
    );
    await page.keyboard.press("Enter");
  };
  await site.call("agent", { action: "start", name: "Ann" });
  await tabTo("Specialists");
  await tabTo("New specialist");
  await page.getByRole("dialog").waitFor();
  await page.keyboard.type("Cy\n");
  await page.getByRole("heading", { name: "Cy" }).waitFor();
  await counts(page.getByRole("dialog"), 0);
  await counts(page.getByRole("list", { name: "Specialists" }).getByRole("link"), 2);
  for (const key of ["Tab", "Tab", "Tab", "ArrowDown", "ArrowUp", "Enter"]) await page.keyboard.press(key);
  await page.getByRole("heading", { name: "Ann" }).waitFor();
});
