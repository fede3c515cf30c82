// Each way to install pbot, outside the checkout, up to a finished discussion.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, watch } from "node:fs";
import { basename, join } from "node:path";
import { describe, type TestContext, test } from "node:test";
import { ModelServer } from "../hosts/support/model.ts";
import { end, PROJECT, run, Scratch, TARBALL, until } from "../hosts/support/scratch.ts";
import { install, wasmTargetAndNode, without } from "./cargo.ts";

const CRATE = TARBALL.replace(/tgz$/, "crate");
const RULES = [
  { when: ["You are Architect"], text: "Keep it in Postgres." },
  { when: ["You are Skeptic"], text: "Measure it first." },
];
const ANSWERS = /Keep it in Postgres\..*Measure it first\./s;

/** A user who has never run pbot, and has none on PATH. */
function newUser(t: TestContext): Scratch {
  const user = new Scratch();
  user.env.PATH = "/usr/bin:/bin";
  user.write(join(user.base, "script.json"), { rules: RULES });
  t.after(() => user.remove());
  return user;
}

async function discuss(pbot: string, user: Scratch, workspace: string): Promise<void> {
  const cwd = join(user.base, workspace);
  mkdirSync(cwd);
  const words = ["discuss", "Postgres or a broker?", "--member", "Architect=Design", "--member", "Skeptic=Risks"];
  const model = ["--model", `script/${join(user.base, "script.json")}`];
  try {
    const { stdout } = await run(pbot, [...model, ...words, "--rounds", "1"], { cwd, env: user.env });
    assert.match(stdout, ANSWERS);
  } finally {
    await run(pbot, ["stop"], { cwd, env: user.env });
  }
}

/** Three first runs race. One of them compiles the component, and no later run does. */
async function discussForTheFirstTime(t: TestContext, pbot: string, user: Scratch): Promise<void> {
  const cache = join(user.home, ".cache/pbot");
  mkdirSync(cache, { recursive: true });
  const compiled: string[] = [];
  const watcher = watch(cache, (_, name) => name?.endsWith(".cwasm") && compiled.push(name));
  t.after(() => watcher.close());

  const start = performance.now();
  await Promise.all(["one", "two", "three"].map((workspace) => discuss(pbot, user, workspace)));
  const middle = performance.now();
  await discuss(pbot, user, "later");
  t.diagnostic(
    `first runs: ${Math.round(middle - start)} ms; a later one: ${Math.round(performance.now() - middle)} ms`,
  );

  await until("the compiled component is saved", () => compiled.length);
  assert.equal(compiled.length, 1);
  assert.deepEqual(readdirSync(cache).sort(), [compiled[0], compiled[0].replace(/cwasm$/, "json")]);
  assert.equal(statSync(join(cache, compiled.join())).mode & 0o777, 0o600);
  assert.deepEqual(readdirSync(join(pbot, "..")), ["pbot"]);
}

async function servePage(pbot: string, user: Scratch): Promise<void> {
  const server = spawn(pbot, ["--json", "web", "--no-open", "--port", "0"], {
    cwd: user.root,
    env: user.env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  try {
    let printed = "";
    server.stdout.on("data", (part) => {
      printed += part;
    });
    await until("pbot web prints its address", () => printed.endsWith("}\n"));
    const { url, token, error } = JSON.parse(printed);
    assert.ifError(error);
    const page = await fetch(url, { headers: { authorization: `Bearer ${token}` } });
    assert.equal(page.status, 200);
    assert.match(await page.text(), /app\.js/);
    for (const name of ["app.js", "app.css"]) {
      const served = await (await fetch(new URL(name, page.url))).text();
      assert.ok(served === readFileSync(join(PROJECT, "host-harness/web/dist", name), "utf8"), `${name} differs`);
    }
  } finally {
    await end(server, "SIGTERM");
  }
}

/** A repository of the files as they are now, committed or not. It has no built page. */
async function repository(folder: string): Promise<string> {
  const { stdout } = await run("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: PROJECT,
  });
  for (const file of stdout.split("\0").filter((file) => file && existsSync(join(PROJECT, file)))) {
    cpSync(join(PROJECT, file), join(folder, file));
  }
  const env = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: "/dev/null" };
  const git = (...words: string[]) => run("git", words, { cwd: folder, env });
  await git("init");
  await git("add", "--all");
  await git("-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--quiet", "--message", "Snapshot");
  return `file://${folder}`;
}

describe("outside the checkout", { concurrency: true }, () => {
  test("cargo install --git builds the component and the page", async (t) => {
    const user = newUser(t);
    const url = await repository(join(user.base, "repository"));
    const pbot = await install(join(user.base, "installed"), ["--git", url, "pbot"]);
    await discussForTheFirstTime(t, pbot, user);
    await servePage(pbot, user);
  });

  test("the crate installs with no wasm target and no Node", async (t) => {
    const user = newUser(t);
    await run("tar", ["-xzf", CRATE], { cwd: user.base });
    const crate = join(user.base, basename(CRATE, ".crate"));
    for (const file of ["README.md", "LICENSE-APACHE", "LICENSE-MIT", "wit/world.wit"]) {
      assert.deepEqual(readFileSync(join(crate, file)), readFileSync(join(PROJECT, file)));
    }
    assert.match(readFileSync(join(crate, "Cargo.toml"), "utf8"), /package\.cranelift-codegen\]\nopt-level = 1/);

    const hidden = await wasmTargetAndNode();
    for (const program of ["node", "npm"]) await assert.rejects(without(hidden, [program, "--version"]), /execvp/);
    const forWasm = ["rustc", "--target", "wasm32-wasip2", "--crate-type", "lib", "--emit", "metadata", "/dev/null"];
    await assert.rejects(without(hidden, forWasm, user.base), /can't find crate for `std`/);

    const pbot = await install(join(user.base, "installed"), ["--path", crate], hidden);
    await run("rm", ["-r", crate]);
    await discuss(pbot, user, "first");
    await servePage(pbot, user);
  });

  test("the npm package installs with no network, and holds a discussion", async (t) => {
    const user = newUser(t);
    const options = { cwd: user.root, env: { ...user.env, PATH: process.env.PATH } };
    user.write("package.json", { private: true });
    await run("npm", ["install", TARBALL], options);
    cpSync(join(import.meta.dirname, "discuss.mjs"), join(user.root, "discuss.mjs"));

    const model = await ModelServer.start();
    t.after(() => model.close());
    const answer = async () => {
      for (const { text } of RULES) (await model.specialist()).say(text);
    };
    const [{ stdout }] = await Promise.all([run(process.execPath, ["discuss.mjs", model.baseUrl], options), answer()]);
    assert.match(stdout, ANSWERS);
  });

  test("the component in dist/ has its WIT beside it", () => {
    assert.deepEqual(readdirSync(join(PROJECT, "dist/wit")), readdirSync(join(PROJECT, "wit")));
    assert.ok(readFileSync(join(PROJECT, "dist/pbot.wasm")).includes("pbot:engine/driver@"));
  });
});
