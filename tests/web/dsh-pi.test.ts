import { test } from "node:test";
import { Dsh } from "../hosts/support/dsh.ts";
import { ModelServer } from "../hosts/support/model.ts";
import { installPi } from "../hosts/support/runner.ts";
import { newPage, press, sees } from "./support/browser.ts";

test("dsh's own page shows a turn that pi runs, as it streams", async (t) => {
  const [dsh, model, page] = [new Dsh(), await ModelServer.start(), await newPage(t)];
  t.after(async () => {
    await dsh.stop("SIGTERM");
    model.close();
    dsh.scratch.remove();
  });
  installPi(dsh.scratch, dsh.options.env, model.baseUrl);
  await dsh.install(model.baseUrl);
  dsh.patch({ id: "pbot", config: { python: false } }, { id: "pbot-pi-loop", disabled: false });
  await dsh.start();
  await page.goto(dsh.url);
  await press(page, "Continue");
  const box = page.locator("textarea").last();
  await box.fill("Count the pears.");
  await box.press("Enter");
  (await model.specialist()).call("bash", { command: "echo eleven" });
  const answer = (await model.specialist()).begin("I count");
  await sees(page, /echo eleven/);
  await sees(page, "I count");
  answer.say(" eleven pears.");
  await dsh.idle();
  await sees(page, "I count eleven pears.");
});
