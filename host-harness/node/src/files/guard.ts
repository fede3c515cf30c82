// Which zone a path is in. The lists come from the file that the wasmtime host uses.

import * as fs from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { codeOf } from "../errors.ts";
import { privatePaths, STORE, xdg } from "../folders.ts";
import type { filesystem } from "../wit.ts";

const GIT = ".git";
/** As in Linux. */
const MAX_LINKS = 40;

const PLACES: Record<"gitControls" | "gitNests" | "system" | "credentials", string[]> = JSON.parse(
  fs.readFileSync(new URL("../../component/places.json", import.meta.url), "utf8"),
);

/** For a look at a place that need not exist, or be ours to see. */
function orElse<T>(otherwise: T, look: () => T): T {
  try {
    return look();
  } catch {
    return otherwise;
  }
}

function linkTarget(path: string): string | undefined {
  try {
    return fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ? fs.readlinkSync(path) : undefined;
  } catch (cause) {
    if (codeOf(cause) === "ENAMETOOLONG") throw cause;
    return undefined;
  }
}

/** Follows links as far as the path exists, dangling ones too. Stops at a link that `mayFollow` refuses. */
function follow(path: string, mayFollow: (link: string) => boolean): string {
  const rest = path.split("/").reverse();
  let resolved = "/";
  let links = 0;
  for (let name = rest.pop(); name !== undefined; name = rest.pop()) {
    const next = join(resolved, name);
    const target = linkTarget(next);
    if (target === undefined) {
      resolved = next;
      continue;
    }
    if (!mayFollow(next)) return next;
    if (++links > MAX_LINKS) throw new Error("too many levels of symbolic links");
    if (target.startsWith("/")) resolved = "/";
    rest.push(...target.split("/").reverse());
  }
  return resolved;
}

const real = (path: string): string => orElse(path, () => follow(resolve(path), () => true));

/** A place's own name and its target, which differ if it is a link. */
const both = (path: string): string[] => [join(real(dirname(path)), basename(path)), real(path)];

/** The links to files directly in a folder, as dotfile managers make them. */
function linkedFiles(folder: string): string[] {
  const entries = orElse([], () => fs.readdirSync(folder, { withFileTypes: true }));
  const links = entries.filter((entry) => entry.isSymbolicLink()).map((entry) => join(folder, entry.name));
  return links.filter((link) => orElse(false, () => fs.statSync(link).isFile()));
}

function credentials(): string[] {
  const homes = { "": homedir(), ".config/": xdg("XDG_CONFIG_HOME"), ".local/share/": xdg("XDG_DATA_HOME") };
  const named = Object.entries(homes).flatMap(([start, home]) =>
    PLACES.credentials.filter((name) => name.startsWith(start)).map((name) => join(home, name.slice(start.length))),
  );
  return [...new Set(named)].flatMap((path) => (path.endsWith("/") ? [resolve(path), ...linkedFiles(path)] : [path]));
}

/** What makes git run programs in the work tree at `root`, wherever its git folders really are. */
function gitControls(root: string): string[] {
  const pointer = (file: string, prefix: string) =>
    orElse([], () => {
      const text = fs.statSync(file).isFile() ? fs.readFileSync(file, "utf8") : undefined;
      return text?.startsWith(prefix) ? [resolve(dirname(file), text.slice(prefix.length).trim())] : [];
    });
  const [own = join(root, GIT)] = pointer(join(root, GIT), "gitdir:");
  return [own, ...pointer(join(real(own), "commondir"), "")].flatMap((git) => [
    ...PLACES.gitControls.map((name) => join(git, name)),
    ...linkedFiles(join(git, "hooks")),
  ]);
}

/** One spelling for all the names that a case-blind disk takes for the same, closed by a `/`. */
function fold(path: string): string {
  // HFS+ skips these marks, and by way of upper case `ſ` becomes `s`.
  const visible = path.replace(/[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g, "");
  return `${visible.toUpperCase().toLowerCase()}/`;
}

function controlsGit(names: string[]): boolean {
  const isControl = (name: string) => PLACES.gitControls.includes(name);
  return names.some((name, index) => {
    if (name !== GIT) return false;
    const [first, ...inside] = names.slice(index + 1);
    return !first || isControl(first) || (PLACES.gitNests.includes(first) && inside.some(isControl));
  });
}

/** The places that tools must keep out of, or must not change. */
export class Guard {
  readonly #root: string;
  readonly #hidden: string[];
  readonly #readOnly: string[];

  constructor(root: string, hidden: string[] = []) {
    this.#root = real(root);
    const named = [join(this.#root, STORE), ...privatePaths(), ...hidden, ...credentials()];
    this.#hidden = [...new Set([...named.flatMap(both), ...PLACES.system])].map(fold);
    this.#readOnly = gitControls(this.#root).flatMap(both).map(fold);
  }

  /** The zone of a path that holds no link, `.` or `..`. */
  zone(path: string): filesystem.Zone {
    const folded = fold(path);
    const names = folded.split("/");
    const within = (places: string[]) => places.some((place) => folded.startsWith(place));
    if (names.includes(STORE) || within(this.#hidden)) return "hidden";
    if (controlsGit(names) || within(this.#readOnly)) return "read-only";
    return `${path}/`.startsWith(join(this.#root, "/")) ? "workspace" : "outside";
  }

  /** Where an absolute path leads. A link in a protected place passes that protection on to its target. */
  resolve(given: string): filesystem.Resolved {
    let throughReadOnly = false;
    const path = follow(given, (link) => {
      const zone = this.zone(link);
      throughReadOnly ||= zone === "read-only";
      return zone !== "hidden";
    });
    const zone = this.zone(path);
    return { path, zone: throughReadOnly && zone !== "hidden" ? "read-only" : zone };
  }
}

/** Why nobody may change a path, if that is so. */
export function protection(path: string, zone: filesystem.Zone): string | undefined {
  if (zone === "hidden") return `${path} is protected: no tool may use pbot's own data or credentials`;
  return zone === "read-only" ? `${path} is read-only: no tool may change git's hooks or settings` : undefined;
}
