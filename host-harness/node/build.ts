// Transpiles a component into `component/`, and adds the built page. Usage: node build.ts COMPONENT.wasm
import { copyFileSync, cpSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { transpile } from "@bytecodealliance/jco-transpile";

const DRIVER = "pbot:engine/driver@";
const INTERFACE_VERSION = "0.1.0";
const SHARED_FILES = [
  "../src/files/places.json",
  "../src/tools/python/requirements.lock",
  "../src/tools/python/trial.py",
  "../../LICENSE-APACHE",
  "../../LICENSE-MIT",
];

const [file] = process.argv.slice(2);
const outDir = join(import.meta.dirname, "component");
if (!file) throw new Error("usage: node build.ts COMPONENT.wasm");

const { files, exports } = await transpile(file, { name: "pbot", instantiation: "sync", wasiShim: false, outDir });
const version = exports.find(([name]) => name.startsWith(DRIVER))?.[0].slice(DRIVER.length);
if (version !== INTERFACE_VERSION) {
  throw new Error(`the component has interface version ${version ?? "none"}, and this host needs ${INTERFACE_VERSION}`);
}
rmSync(outDir, { recursive: true, force: true });
for (const [path, bytes] of Object.entries(files)) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, bytes);
}
for (const shared of SHARED_FILES) {
  copyFileSync(join(import.meta.dirname, shared), join(outDir, basename(shared)));
}
cpSync(join(import.meta.dirname, "../web/dist"), join(outDir, "page"), {
  recursive: true,
  filter: (path) => basename(path) !== ".gitignore",
});

// Saved, so that a plugin can declare its tools without loading the component.
const { Instance } = await import("./src/instance.ts");
writeFileSync(join(outDir, "catalog.json"), Instance.catalog());
