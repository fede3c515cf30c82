import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { Dsh } from "../hosts/support/dsh.ts";
import { ModelServer } from "../hosts/support/model.ts";
import { counts, follow, newPage, press, sees, send } from "./support/browser.ts";

test("a bare /pbot opens the page in dsh, on that session's specialists", async (t) => {
  const [dsh, model, page] = [new Dsh(), await ModelServer.start(), await newPage(t)];
  t.after(async () => {
    await dsh.stop("SIGTERM");
    model.close();
    dsh.scratch.remove();
  });
  await dsh.install(model.baseUrl);
  await dsh.start();
  await dsh.command("agent start --name Owl");
  await page.goto(dsh.url);
  await press(page, "Continue");
  const box = page.locator("textarea").last();
  await box.fill("/pbot");
  await sees(page, "Open the panel for specialists");
  await box.press("Enter");
  await sees(page, "Enter for the panel");
  await box.press("Enter");

  const frame = page.locator("iframe[title=pbot]");
  const panel = frame.contentFrame();
  await sees(panel, "The coordinator is dsh's own model");
  await sees(panel, /^Live$/);
  await follow(panel, "Specialists");
  await follow(panel, "Owl");
  await panel.getByLabel("Message Owl").waitFor();
  await panel
    .locator("input[type=file]")
    .setInputFiles({ name: "a.txt", mimeType: "", buffer: Buffer.from("eleven pears") });
  await send(panel, "Count them.");
  const asked = (await model.specialist()).begin("I count");
  assert.match(asked.transcript, /Count them\..*eleven pears/s);
  await sees(panel, "I count");
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, "dsh.png") });

  const address = dsh.url + (await frame.getAttribute("src"));
  const status = async (base: string, headers = {}) =>
    (await fetch(`${base}api/call`, { method: "POST", headers, body: '{"command":"status"}' })).status;
  const foreign = { origin: "http://pbot.example" };
  assert.deepEqual(
    [await status(address), await status(address, foreign), await status(`${dsh.url}/pbot/0/`)],
    [200, 403, 401],
  );

  await press(panel, "Close the panel");
  await counts(frame, 0);
  asked.say(" eleven.");
  assert.match((await dsh.command("agent wait Owl")).text, /completed/);
});
