// Where pbot keeps things. The command line uses the same places.

import { existsSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";

export const STORE = ".pbot";

export const storeFile = (root: string): string => join(root, STORE, "store.db");

const XDG = { XDG_CONFIG_HOME: ".config", XDG_DATA_HOME: ".local/share", XDG_CACHE_HOME: ".cache" };

export function xdg(variable: keyof typeof XDG): string {
  const chosen = process.env[variable];
  return chosen && isAbsolute(chosen) ? chosen : join(homedir(), XDG[variable]);
}

export const libraryFolder = (): string => join(xdg("XDG_DATA_HOME"), "pbot/library");

export const pythonFolder = (): string => join(xdg("XDG_DATA_HOME"), "pbot/python/.venv");

export const dshHome = (): string => process.env.DSH_HOME || join(homedir(), ".dsh");

export const userSkillsFolder = (): string => join(homedir(), ".agents/skills");

/** Settings, the library and compiled code, which no tool may touch. */
export function privatePaths(): string[] {
  const settings = process.env.PBOT_CONFIG ? [process.env.PBOT_CONFIG] : [];
  return [join(xdg("XDG_CONFIG_HOME"), "pbot"), join(xdg("XDG_CACHE_HOME"), "pbot"), libraryFolder(), ...settings];
}

export const leadsInto = (root: string, path: string): boolean =>
  `${realpathSync(path)}/`.startsWith(join(realpathSync(root), "/"));

export const pathFolders = (): string[] =>
  (process.env.PATH ?? "").split(delimiter).filter((folder) => isAbsolute(folder) && existsSync(folder));
