// A page for each test, and short ways to use it as a person would.

import assert from "node:assert/strict";
import { after, type TestContext } from "node:test";
import type { BrowserContextOptions, Locator, Page } from "playwright-core";
import { PATIENCE_MS, until } from "../../hosts/support/scratch.ts";
import { launch } from "./chromium.ts";
import { Site } from "./site.ts";

const browser = await launch();
after(() => browser.close());

export async function newPage(t: TestContext, options?: BrowserContextOptions): Promise<Page> {
  const context = await browser.newContext({ locale: "en-GB", viewport: { width: 1280, height: 800 }, ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  t.after(() => context.close());
  return context.newPage();
}

/** A new workspace, and its page at a view. The test fails on any script error or breach of the page's policy. */
export async function visit(t: TestContext, view: string): Promise<{ site: Site; page: Page }> {
  const [site, page] = await Promise.all([Site.start(), newPage(t)]);
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.stack ?? ""));
  page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
  t.after(async () => {
    await site.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(`${site.url}#/${view}`);
  await page.getByText("Live", { exact: true }).waitFor();
  return { site, page };
}

type Scope = Pick<Locator, "getByRole" | "getByLabel" | "getByText">;

export const press = (scope: Scope, name: string) => scope.getByRole("button", { name, exact: true }).last().click();

export const follow = (scope: Scope, name: string) => scope.getByRole("link", { name }).first().click();

export const sees = (scope: Scope, text: string | RegExp) =>
  scope.getByText(text).filter({ visible: true }).first().waitFor();

export const counts = (locator: Locator, count: number) =>
  until(`${locator} finds ${count}`, async () => (await locator.count()) === count);

/** Fills the open dialog's fields, by label, and submits it. */
export async function submit(page: Page, button: string, fields: Record<string, string> = {}): Promise<void> {
  const dialog = page.getByRole("dialog");
  for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(label, { exact: true }).fill(value);
  await press(dialog, button);
  await dialog.waitFor({ state: "detached" });
}

/** Writes in the message box, and waits until the message has been accepted. */
export async function send(page: Pick<Page, "locator">, text: string): Promise<void> {
  const box = page.locator(".composer textarea");
  await box.fill(text);
  await box.press("Enter");
  await until("the message is accepted", async () => (await box.inputValue()) === "");
}
