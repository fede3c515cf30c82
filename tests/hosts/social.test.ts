// The Node host's `social` service, against a server that misbehaves.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { after, type TestContext, test } from "node:test";
import { Social } from "../../host-harness/node/lib/social.js";
import { Scratch } from "./support/scratch.ts";

const TOKEN = "token-0123456789";
const scratch = new Scratch();
process.env.XDG_DATA_HOME = scratch.home;
after(() => scratch.remove());

async function serve(t: TestContext, listener: RequestListener) {
  const server = createServer(listener);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}/base`;
  const social = new Social(`${address}/`);
  const ask = (path: string, fields = {}) =>
    social.request({ service: "social", address, account: "a", method: "get", path, ...fields }, t.signal);
  return { server, social, ask };
}

test("an address that would expose the token is refused", () => {
  for (const address of [
    "http://bots.example",
    "http://127.bots.example",
    "https://u:p@bots.example",
    "https://bots.example/?",
    "",
  ]) {
    assert.throws(() => new Social(address), /the social server must/);
  }
});

test("a granted token is kept from the engine, sent for its account alone, and masked when echoed", async (t) => {
  const { social, ask } = await serve(t, ({ url, headers }, response) => {
    if (url === "/base/new") response.writeHead(201).end(JSON.stringify({ connector: { token: TOKEN } }));
    else response.end(headers.authorization ?? "nobody");
  });
  const secrets = new Set<string>();
  social.onSecret = (secret) => secrets.add(secret);
  assert.deepEqual((await ask("/new")).val, { status: 201, body: '{"connector":{"token":null}}' });
  assert.deepEqual((await ask("/echo")).val, { status: 200, body: `Bearer ${"*".repeat(TOKEN.length)}` });
  assert.deepEqual((await ask("/echo", { account: "b" })).val, { status: 200, body: "nobody" });
  assert.deepEqual([...secrets], [TOKEN]);
});

test("no request leaves the configured address, even by a redirect", async (t) => {
  const paths: unknown[] = [];
  const { ask } = await serve(t, ({ url }, response) => {
    paths.push(url);
    response.writeHead(307, { location: "/other" }).end();
  });
  assert.partialDeepStrictEqual(await ask("/moved"), { val: { status: 307 } });
  for (const refused of [await ask("/../other"), await ask("/x", { service: "mail" })]) {
    assert.partialDeepStrictEqual(refused, { val: { tag: "unreachable" } });
  }
  assert.deepEqual(paths, ["/base/moved"]);
});

test("a request that may have arrived is told from one that cannot have", async (t) => {
  const { ask } = await serve(t, ({ url, socket }, response) => {
    if (url === "/base/huge") response.end(Buffer.alloc((32 << 20) + 1));
    else socket.destroy();
  });
  assert.partialDeepStrictEqual(await ask("/cut"), { val: { tag: "unknown" } });
  assert.partialDeepStrictEqual(await ask("/huge"), { val: { tag: "unknown", val: "the answer is over 32 MiB" } });
  const unused = await serve(t, () => {});
  await once(unused.server.close(), "close");
  assert.partialDeepStrictEqual(await unused.ask("/x"), { val: { tag: "unreachable" } });
});
