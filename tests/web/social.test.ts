// Two real homes and the real server, each home in a page of its own.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { startRelay } from "../hosts/support/relay.ts";
import { until } from "../hosts/support/scratch.ts";
import { counts, follow, press, sees, send, submit, visit } from "./support/browser.ts";

const MARKUP = "**Lunch?** <img src=x> [here](https://pbot.example)";

const openChat = (page: Page, name: string) => follow(page.getByRole("list", { name: "Friends and rooms" }), name);

test("two people go through invite, message, held reply, approve, file, room and revoke", async (t) => {
  const [ann, bob] = await Promise.all([visit(t, "bots"), visit(t, "bots")]);
  const relay = await startRelay();
  t.after(() => relay.close());
  const sync = () => Promise.all([ann, bob].map(({ site }) => site.call("social", { action: "sync" })));
  const arrives = (page: Page, text: string) =>
    until(`${text} arrives`, () => sync().then(() => page.locator(".messages").getByText(text).count()));

  for (const [name, { page }] of Object.entries({ Ann: ann, Bob: bob })) {
    await follow(page, "Set up social");
    await press(page, "Choose a server");
    await page.getByLabel("Address").fill("not an address");
    await press(page, "Save");
    await sees(page, "must be an https:// address");
    await submit(page, "Save", { Address: relay.url });
    await press(page, "Connect");
    await submit(page, "Connect", { "Your name": name });
    await sees(page, /^Connected$/);
  }
  const body = JSON.stringify({ url: relay.url });
  assert.equal((await fetch(`${ann.site.address}api/social-server`, { method: "POST", body })).status, 401);
  await ann.page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  const copied = async (button: string) => {
    await press(ann.page, button);
    await sees(ann.page, "Copied");
    return ann.page.evaluate(() => navigator.clipboard.readText());
  };
  assert.match(await copied("Copy my handle"), /^@ann/);
  await press(ann.page, "Change the server");
  await sees(ann.page, "A new server is a new identity");
  await press(ann.page, "Cancel");

  const openSharing = async () => {
    await ann.page.getByRole("treeitem").click();
    await follow(ann.page, "Sharing");
  };
  await openSharing();
  await ann.page.getByLabel("Search your history").click();
  const lent = async () => (await ann.site.call("social", { action: "allow", bot: "Chief" })).others.join();
  await until("history is lent", async () => (await lent()) === "history");
  await press(ann.page, "Make an invite link");
  await press(bob.page, "Add a friend");
  await submit(bob.page, "Add", { "Invite link": await copied("Copy the link") });

  await send(bob.page, MARKUP);
  await sync();
  const asked = await ann.site.asked("Lunch?");
  await arrives(bob.page, "Ann's Chief is thinking");
  asked.say("Ann is free, and lives at 4 Quay Street.");
  await sees(ann.page, "1 to approve");
  await openChat(ann.page, "Bob");
  await arrives(ann.page, MARKUP);
  await counts(ann.page.locator(".words :is(img, a)"), 0);
  await press(ann.page, "Edit");
  await ann.page.getByLabel("What to send").fill("Ann is free at noon.");
  await press(ann.page, "Approve");
  await arrives(bob.page, "Ann is free at noon.");

  await bob.page
    .locator("input[type=file]")
    .setInputFiles({ name: "menu.txt", mimeType: "", buffer: Buffer.from("soup") });
  await send(bob.page, "The menu.");
  await arrives(ann.page, "The menu.");
  (await ann.site.asked("The menu.")).say("She hates soup.");
  const [file] = await Promise.all([ann.page.waitForEvent("download"), press(ann.page, "Download menu.txt")]);
  assert.equal(readFileSync(await file.path(), "utf8"), "soup");
  await follow(ann.page, "Chat");
  await sees(ann.page, "Chief wants to send a message");
  await press(ann.page, "Reject");
  await follow(ann.page, "Bots");
  await openChat(ann.page, "Bob");
  await sees(ann.page, "Not sent");

  for (const { page } of [ann, bob]) {
    await press(page, "Meet in a room");
    await submit(page, "Gather", { "Six digits": "481516" });
    await sees(page, "Check who is here");
  }
  await press(bob.page, "Enter the room");
  await sync();
  const mention = bob.page.getByRole("button", { name: /^Mention .*ann/i });
  await mention.click();
  await bob.page.keyboard.type("when?");
  await bob.page.keyboard.press("Enter");
  await arrives(ann.page, "when?");
  await counts(ann.page.locator(".mention"), 1);
  (await ann.site.asked("when?")).say("At one.");
  await press(ann.page, "Approve, and auto-send from now on");
  await arrives(bob.page, "At one.");
  await until("auto-send is on", () => ann.page.getByLabel("Auto-send").isChecked());
  await press(ann.page, "Leave");
  await submit(ann.page, "Leave");
  await sees(ann.page, "Ended (1)");

  await openChat(bob.page, "Ann");
  await openSharing();
  await press(ann.page, "Revoke");
  await submit(ann.page, "Revoke");
  await sees(ann.page, "Nobody can reach this bot.");
  await arrives(bob.page, "This chat has ended");
  await sees(bob.page, "Ann is free at noon.");
  await counts(bob.page.getByText(/Quay Street|hates soup/), 0);
});
