// A tree of bots in the middle of planning a trip, with a friend whose question awaits an answer.

import { setTimeout as sleep } from "node:timers/promises";
import { Scratch } from "../../hosts/support/scratch.ts";
import type { Site } from "./site.ts";

const BOTS = [
  ["Travel", "Chief", "Plans journeys, door to door"],
  ["Trains", "Travel", "Finds rail connections and fares"],
  ["Hotels", "Travel", "Finds quiet places to stay"],
  ["Food", "Chief", "Chooses restaurants and markets"],
  ["Budget", "Chief", "Keeps spending within what was agreed"],
  ["Receipts", "Budget", "Files invoices and reclaims tax"],
];

/** Only a picture needs bars of a lifelike length. */
const work = (ms: number) => sleep(process.env.SCREENSHOTS ? ms : 0);

export async function planTrip(site: Site): Promise<{ travelId: string }> {
  site.scratch.write("fares.csv", "Lisbon,Porto,31\n");
  await site.call("timeline", { action: "on" });
  await site.call("tree", { action: "on" });
  const ids = [];
  for (const [name, parent, role] of BOTS)
    ids.push((await site.call("tree", { action: "create", name, parent, role })).bot.botId);
  const asked = async (name: string, ms: number) => {
    const request = await (name === "Chief" ? site.model.coordinator() : site.asked(`Your name: "${name}"`));
    await work(ms);
    return request;
  };
  const message = (bot: string, message: string): [string, object] => ["message_bot", { bot, message }];
  await site.call("session", { action: "send", text: "Plan four days in Porto in May, for under €900." });
  (await asked("Chief", 900)).calls(
    message("Travel", "Get us from Lisbon to Porto on 14 May, with three nights near the river."),
    message("Food", "Four dinners in Porto."),
    message("Budget", "Set aside €900."),
  );
  (await asked("Chief", 400)).say("Travel, Food and Budget each have their part.");
  (await asked("Travel", 500)).calls(message("Trains", "Lisbon to Porto, 14 May."), message("Hotels", "Three nights."));
  (await asked("Travel", 300)).say("I have asked Trains and Hotels.");
  (await asked("Trains", 600)).call("read", { path: "fares.csv" });
  (await asked("Budget", 300)).say("€900 is set aside.");
  (await asked("Trains", 700)).say("The 9:39 from Santa Apolónia, €31.");
  (await asked("Hotels", 900)).say("Casa do Rio, €118 a night.");
  (await asked("Travel", 800)).say(
    "Take the **9:39** on 14 May (€31), and stay at **Casa do Rio** (€354 for three nights).",
  );
  (await asked("Food", 500)).begin("For the first evening");
  return { travelId: ids[0] };
}

/** Gives the chat, and the friend's home to clear away. */
export async function befriend(site: Site, server: string): Promise<{ chatId: string; friend: Scratch }> {
  const friend = new Scratch();
  for (const [home, name] of [
    [site.scratch, "Ann"],
    [friend, "Bob"],
  ] as const) {
    await home.pbot("social", "server", server);
    await home.pbot("social", "connect", name);
  }
  await friend.pbot("social", "join", (await site.call("social", { action: "invite", bot: "Travel" })).url);
  friend.write("dates.txt", "14 to 17 May");
  await friend.pbot("social", "send", "Ann", "Which train is Ann taking? I might come along.", "--files", "dates.txt");
  const { chats } = await site.call("social", { action: "sync" });
  (await site.asked("I might come along")).say(
    "The 9:39 from Santa Apolónia on 14 May. There are still seats in coach 4.",
  );
  return { chatId: chats[0].chatId, friend };
}
