// The tree, the timeline and social, in the real dsh and pi. In each host, a step builds on those before.

import assert from "node:assert/strict";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { Dsh } from "./support/dsh.ts";
import { ModelServer } from "./support/model.ts";
import { Pi } from "./support/pi.ts";
import { startRelay } from "./support/relay.ts";
import { Scratch, until } from "./support/scratch.ts";

for (const Host of [Dsh, Pi]) {
  describe(Host.name, () => {
    const [host, bob] = [new Host(), new Scratch()];
    let model: ModelServer;
    let relay: Awaited<ReturnType<typeof startRelay>>;

    async function shown(line: string): Promise<string> {
      const { text, succeeded } = await host.command(line);
      assert(succeeded, text);
      return text;
    }
    const ok = async (line: string) => JSON.parse(await shown(`${line} --json`));

    before(async () => {
      [model, relay] = await Promise.all([ModelServer.start(), startRelay()]);
      await host.install(model.baseUrl);
      if (host instanceof Pi) return host.start("--pbot-social", relay.url);
      host.patch({ id: "pbot", config: { python: false, socialServer: relay.url } });
      await host.start();
    });

    after(async () => {
      model.close();
      await bob.pbot("stop");
      await relay.close();
      bob.remove();
      await host.stop("SIGKILL").finally(() => host.scratch.remove());
    });

    test("the main model makes a child and writes to it, and its answer wakes the model", async () => {
      await ok("tree on");
      await ok("timeline on");
      await host.prompt("Plan my trip.");
      (await model.coordinator()).call("create_child_bot", { name: "Travel", role_description: "book trains" });
      (await model.coordinator()).call("list_children", {});
      const listed = (await model.coordinator()).call("message_bot", { bot: "Travel", message: "Find a train." });
      assert.match(listed.lastResult, /Travel/);
      (await model.coordinator()).say("Travel is on it.");
      await host.idle();
      assert.match((await model.specialist()).say("Take the 9:04.").transcript, /Find a train\./);
      assert.equal((await model.coordinator()).say("Leave at nine.").count("Take the 9:04."), 1);
      await host.idle();
      assert.match(await shown("tree"), /Chief\n└─ Travel/);
      assert.match(await shown("timeline"), /→ Travel/);
    });

    test("a friend joins by an invite, and the token is the user's alone", async () => {
      await ok("social connect Ann");
      await bob.pbot("social", "server", relay.url);
      await bob.pbot("social", "connect", "Bob");
      await bob.pbot("social", "join", (await ok("social invite Chief")).url);
      await ok("social sync");
      assert.match(await shown("social"), /Social is connected.*Bob/s);
      const folder = join(host.scratch.home, ".local/share/pbot/library/social");
      assert.deepEqual(
        readdirSync(folder).map((name) => statSync(join(folder, name)).mode & 0o777),
        [0o600],
      );
    });

    /** Has Bob write and the Chief answer, and gives the dialog that holds the answer. */
    async function hold(draft: string) {
      await bob.pbot("social", "send", "Ann", `Please say ${draft}`);
      await ok("social sync");
      (await model.specialist()).say(draft);
      const dialog = await host.dialog();
      assert(dialog.text.endsWith(`:\n${draft}`), dialog.text);
      return dialog;
    }

    async function heard(): Promise<string[]> {
      await bob.pbot("social", "sync");
      const { lines } = await bob.pbot("social", "read", "Ann");
      return lines.flatMap(({ author, text }: Record<string, string>) => (author === "friendBot" ? text : []));
    }

    test("a dismissed dialog leaves the draft held, until a command approves it", async () => {
      await (await hold("Noon.")).dismiss();
      const { approvals } = await ok("approval list");
      assert.partialDeepStrictEqual(approvals, [{ kind: "message", draft: "Noon.", state: "pending" }]);
      assert.deepEqual(await heard(), []);
      await ok(`approval approve ${approvals[0].approvalId}`);
      await until("Bob has it", async () => (await heard()).includes("Noon."));
    });

    test("typed words send nothing until they are approved as the message", async () => {
      const dialog = await hold("My address is 4 Quay Street.");
      if (host instanceof Pi) await dialog.answer("Edit");
      await (host instanceof Pi ? await host.dialog() : dialog).answer("Approve");
      const again = await host.dialog();
      assert.match(again.text, /:\nApprove$/);
      assert.equal((await ok("approval list")).approvals.length, 1);
      await (again.choose ?? again.answer)("Approve");
      await until("Bob has it", async () => (await heard()).length === 2);
      assert.deepEqual(await heard(), ["Noon.", "Approve"]);
    });

    test("the command line finds the same home, with the same token", async () => {
      const { handle } = await ok("social");
      await host.stop("SIGTERM");
      await host.scratch.pbot("social", "server", relay.url);
      const synced = await host.scratch.pbot("social", "sync");
      await host.scratch.pbot("stop");
      assert.partialDeepStrictEqual(synced, { handle, state: "connected" });
    });
  });
}
