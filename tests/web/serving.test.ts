import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer as createSite, type IncomingMessage, request } from "node:http";
import { get as getSecurely } from "node:https";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { becomes, PROJECT, run, until } from "../hosts/support/scratch.ts";
import { counts, follow, newPage, press, sees, send, visit } from "./support/browser.ts";
import { Site } from "./support/site.ts";

const START = JSON.stringify({ command: "agent", input: { action: "start" } });

async function post(site: Site, headers: Record<string, string | number>, body = START): Promise<number | undefined> {
  const sent = request(`${site.address}api/call`, { method: "POST", headers, agent: false }).end(body);
  const [response] = await once(sent, "response");
  sent.destroy();
  return response.statusCode;
}

test("without its token the page says how to get in, and the token becomes a cookie that scripts cannot read", async (t) => {
  const [site, page] = await Promise.all([Site.start(), newPage(t)]);
  t.after(() => site.close());
  for (const address of [site.address, `${site.address}?token=wrong`]) {
    assert.equal((await page.goto(address))?.status(), 401);
    await sees(page, "This page needs its token");
  }
  assert.deepEqual([await post(site, {}), await post(site, { authorization: "Bearer " })], [401, 401]);
  assert.deepEqual(readdirSync(site.scratch.root), []);

  const response = await page.goto(site.url);
  await sees(page, "What shall we work on?");
  assert.deepEqual([page.url().includes(site.token), await page.evaluate("document.cookie")], [false, ""]);
  await page.context().clearCookies();
  assert.equal((await page.reload())?.status(), 401);
  assert.match(
    response?.headers()["content-security-policy"] ?? "",
    /^default-src 'none';(?!.*unsafe).*frame-ancestors 'none'/,
  );
});

test("the browser that pbot opens gets a token that serves once, and changed settings apply at once", async (t) => {
  const [site, page] = await Promise.all([Site.start(), newPage(t)]);
  t.after(() => site.close());
  await site.stopServing();
  site.opensBrowser = true;
  await site.serve();
  const opened = await site.opened();
  assert(!opened.includes(site.token));
  await page.goto(opened);
  await sees(page, "local/m");
  assert.equal((await fetch(opened)).status, 401);

  const settings = site.scratch.env.PBOT_CONFIG;
  const good = readFileSync(settings, "utf8");
  site.scratch.write(settings, "model = ");
  await sees(page, "settings.toml");
  site.scratch.write(settings, good.replace("local/m", "local/other"));
  await sees(page, "local/other");
});

test("another site, a foreign Origin or Host and an oversized call are refused, and change nothing", async (t) => {
  const { site, page } = await visit(t, "chat");
  const other = createSite(({ headers }, response) => response.end(`Cookies: ${headers.cookie ?? "none"}`)).listen(
    0,
    "127.0.0.1",
  );
  await once(other, "listening");
  t.after(() => other.close().closeAllConnections());
  const origin = `http://127.0.0.1:${(other.address() as AddressInfo).port}`;
  const api = new URL("api/call", page.url()).href;
  await page.goto(origin);
  await sees(page, "Cookies: none");
  const forge = ([url, body]: string[]) =>
    fetch(url, { method: "POST", mode: "no-cors", credentials: "include", body }).catch(() => {});
  await page.evaluate(forge, [api, START]);

  const authorization = `Bearer ${site.token}`;
  assert.equal(await post(site, { authorization, origin }), 403);
  assert.equal(await post(site, { authorization, origin: "null" }), 403);
  assert.equal(await post(site, { authorization, host: "pbot.example" }), 403);
  assert.equal(await post(site, { authorization, "content-length": 49 << 20 }), 413);
  assert.equal(await post(site, { authorization }, "[]"), 400);
  assert.deepEqual((await site.call("status")).agents, []);
});

test("the options choose the address, the trusted names and HTTPS, and bad ones are named", async (t) => {
  const site = await Site.start(
    "--trusted-host",
    "Pbot.example:8443",
    "--public-url",
    "https://pbot.example:8443/team",
  );
  t.after(() => site.close());
  assert.equal(site.url, `https://pbot.example:8443/team/?token=${site.token}`);
  const named = (host: string) =>
    post(site, { authorization: `Bearer ${site.token}`, host, origin: `https://${host}` });
  assert.deepEqual([await named("pbot.example:8443"), await named("pbot.example")], [200, 403]);

  const [cert, key] = ["cert.pem", "key.pem"].map((name) => join(site.scratch.home, name));
  const subject = ["-subj", "/CN=pbot", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert];
  await run("openssl", [
    "req",
    "-config",
    "/dev/null",
    "-x509",
    "-newkey",
    "ec",
    "-pkeyopt",
    "ec_paramgen_curve:P-256",
    "-nodes",
    ...subject,
  ]);
  const refusals: [string[], RegExp][] = [
    [["--host", "0.0.0.0"], /not a wildcard/],
    [["--host", "::"], /not a wildcard/],
    [["--port", new URL(site.address).port], /cannot listen on 127\.0\.0\.1/],
    [["--trusted-host", "*.example"], /no scheme, path or wildcard/],
    [["--tls-cert", cert], /--tls-key/],
    [["--tls-cert", key, "--tls-key", cert], /key\.pem holds no PEM certificate/],
  ];
  for (const [flags, reason] of refusals)
    assert.match((await site.scratch.pbot("web", "--no-open", ...flags)).error.message, reason);

  await site.stopServing();
  site.scratch.write(cert, `\ufeff${readFileSync(cert, "utf8").replaceAll("\n", "\r\n")}`);
  await site.serve("--tls-cert", cert, "--tls-key", key);
  const silent = connect(Number(new URL(site.address).port), "127.0.0.1").on("error", () => {});
  const ca = readFileSync(cert, "utf8").slice(1);
  const get = async (url: string): Promise<IncomingMessage> =>
    (await once(getSecurely(url, { ca, agent: false }), "response"))[0].resume();
  const response = await get(site.address + (await get(site.url)).headers.location);
  assert.match(`${response.headers["set-cookie"]}`, /HttpOnly.*Secure/);
  silent.destroy();
});

test("after its stream goes silent without closing, the page corrects itself with no reload and no doubled rows", async (t) => {
  const { site, page } = await visit(t, "chat");
  const feeds: Socket[] = [];
  const relay = createServer((near) => {
    const far = connect(Number(new URL(site.address).port), "127.0.0.1");
    near.on("data", (piece) => piece.includes("/api/events HTTP") && feeds.push(far));
    for (const socket of [near, far]) socket.on("error", () => {}).on("close", () => near.destroy() && far.destroy());
    near.pipe(far).pipe(near);
  }).listen(0, "127.0.0.1");
  await once(relay, "listening");
  t.after(() => relay.close());
  await page.clock.install();
  await page.goto(`http://127.0.0.1:${(relay.address() as AddressInfo).port}/?token=${site.token}#/specialists`);
  await sees(page, /^Live$/);
  await site.call("agent", { action: "start", name: "Owl", message: "Keep watch." });
  await follow(page, "Owl");
  const asked = (await site.model.specialist()).begin("All is");
  await sees(page, "All is");
  await page.evaluate("window.isSamePage = true");

  const dropped = feeds.length;
  for (const feed of feeds) feed.unpipe();
  asked.say(" well.");
  await site.call("agent", { action: "wait", agentId: "Owl" });
  await page.clock.fastForward(11_000);
  await until("the page opens another stream", () => feeds.length > dropped);
  await counts(page.locator(".working"), 0);
  await counts(page.getByText("Working", { exact: true }).filter({ visible: true }), 0);
  await becomes(() => page.locator(".message .words").allInnerTexts(), ["Keep watch.", "All is well."]);
  await sees(page, /^Live$/);
  await send(page, "Still?");
  (await site.model.specialist()).begin("Streaming again");
  await sees(page, "Streaming again");
  assert(await page.evaluate("window.isSamePage"));
});

test("a message whose answer was lost is kept, and sending it again does nothing twice", async (t) => {
  const { site, page } = await visit(t, "specialists");
  await site.call("agent", { action: "start", name: "Owl" });
  await follow(page, "Owl");
  await page.route("**/api/call", async (route) => {
    if (route.request().postDataJSON().command !== "chat") return route.fallback();
    await route.fetch();
    await route.abort();
  });
  await page.getByLabel("Message Owl").fill("Hoot once.");
  await page.locator("input[type=file]").setInputFiles({ name: "a.txt", mimeType: "", buffer: Buffer.from("Who?") });
  await press(page, "Send");
  await sees(page, "may or may not have been done");
  (await site.model.specialist()).say("Hoot.");
  await page.unroute("**/api/call");
  await send(page, "Hoot once.");
  await site.call("agent", { action: "wait", agentId: "Owl" });
  assert.equal((await site.call("agent", { action: "status", agentId: "Owl" })).usage.modelCalls, 1);
});

test("the page outlives its owner, viewing starts and acknowledges nothing, and closing it stops no work", async (t) => {
  const { site, page } = await visit(t, "specialists");
  await site.call("agent", { action: "start", name: "Owl", message: "Keep watch." });
  await follow(page, "Owl");
  await site.model.specialist();
  await site.scratch.pbot("stop");
  await sees(page, "Interrupted");
  await page.getByLabel("Give Owl a task to resume it").waitFor();
  await send(page, "Try again.");
  (await site.model.specialist()).say("Done.");
  await sees(page, "Done.");
  await site.call("agent", { action: "wait", agentId: "Owl" });

  const notices = async () => (await site.call("inbox", { action: "fetch" })).receipts;
  const before = await notices();
  for (const view of ["Chat", "Teams", "Workflows", "Runs", "History", "Workspace"]) {
    await follow(page, view);
    await page.getByRole("heading", { name: view, exact: true, level: 1 }).waitFor();
    await counts(page.locator(".skeleton"), 0);
  }
  assert(before.length > 0);
  assert.deepEqual([await notices(), site.model.waiting], [before, []]);

  await site.call("chat", { agentId: "Owl", text: "Once more." });
  const last = await site.model.specialist();
  await page.close();
  await site.stopServing();
  last.say("Finished unseen.");
  assert.equal((await site.scratch.pbot("agent", "wait", "Owl")).cycle.state, "completed");
});

test("the bundle is under 150 KB gzipped", () => {
  const folder = join(PROJECT, "host-harness/web/dist");
  const size = readdirSync(folder).reduce((sum, name) => sum + gzipSync(readFileSync(join(folder, name))).length, 0);
  assert(size > 10_000 && size < 150_000, `${size} bytes`);
});
