// The `storage` import on SQLite, in the wasmtime host's format: a file for each scope.

import { existsSync, mkdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { DatabaseSync, type StatementSync } from "node:sqlite";
import { messageOf, PbotError } from "./errors.ts";
import { xdg } from "./folders.ts";
import type { storage } from "./wit.ts";

/** Of the tables here. The rows in them have a version of their own, which the guest keeps. */
const FORMAT_VERSION = 1;
/** The command line leaves a short note in place of a store that is in PostgreSQL. */
const MAX_POINTER_BYTES = 8192;
const POINTER = "This workspace is stored in PostgreSQL.";
const APPLICATION_ID = Buffer.from("pbot").readInt32BE();

const SCHEMA = `
  BEGIN IMMEDIATE;
  CREATE TABLE IF NOT EXISTS entries (key TEXT NOT NULL PRIMARY KEY, value BLOB NOT NULL);
  CREATE TABLE IF NOT EXISTS revision (number INTEGER NOT NULL);
  INSERT INTO revision SELECT 0 WHERE NOT EXISTS (SELECT * FROM revision);
  PRAGMA application_id = ${APPLICATION_ID};
  PRAGMA user_version = ${FORMAT_VERSION};
  COMMIT;`;

const SCAN = "SELECT key, CAST(value AS BLOB) AS value FROM entries WHERE key >= ? AND key < ? ORDER BY key";

/** Whether the store is in PostgreSQL, or the user's settings say that a new one must be. */
function belongsInPostgres(file: string): boolean {
  const size = statSync(file, { throwIfNoEntry: false })?.size;
  if (size !== undefined) return size < MAX_POINTER_BYTES && readFileSync(file, "utf8").startsWith(POINTER);
  const chosen = process.env.PBOT_CONFIG || join(xdg("XDG_CONFIG_HOME"), "pbot");
  const settings = [join(chosen, "config.toml"), chosen].find((path) => existsSync(path) && statSync(path).isFile());
  return settings !== undefined && /^\s*\[?\s*["']?store["']?\s*[\].=]/m.test(readFileSync(settings, "utf8"));
}

class Store {
  readonly database: DatabaseSync;
  readonly #statements = new Map<string, StatementSync>();

  /** A file in a newer format is refused, and left untouched. */
  constructor(file: string) {
    let database: DatabaseSync | undefined;
    try {
      mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
      this.database = database = new DatabaseSync(file, { timeout: 5000 });
      const pragma = (name: string) => this.database.prepare(`PRAGMA ${name}`).get()?.[name] as number;
      const [application, version] = [pragma("application_id"), pragma("user_version")];
      const isNew = application === 0 && version === 0;
      if (!isNew && application !== APPLICATION_ID) throw new Error("it is not a pbot store");
      if (version > FORMAT_VERSION) {
        throw new Error(`it has format version ${version}, and this pbot reads up to ${FORMAT_VERSION}; upgrade pbot`);
      }
      // Without `fullfsync`, macOS leaves a commit in the drive's cache.
      database.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;");
      // What a person has had forgotten must not linger in free pages.
      database.exec("PRAGMA secure_delete = ON;");
      if (isNew) database.exec(SCHEMA);
    } catch (cause) {
      database?.close();
      throw new PbotError("STORAGE_FAILED", `cannot open the store ${file}: ${messageOf(cause)}`);
    }
  }

  sql(source: string): StatementSync {
    const statement = this.#statements.get(source) ?? this.database.prepare(source);
    this.#statements.set(source, statement);
    return statement;
  }

  revision(): bigint {
    return BigInt(this.sql("SELECT number FROM revision").get()?.number as number);
  }

  /** Returns the revision that it found, and writes only if that is the expected one. */
  commit(expected: bigint, writes: storage.Write[]): bigint {
    this.sql("BEGIN IMMEDIATE").run();
    try {
      const found = this.revision();
      if (found !== expected) return found;
      // An empty array would be bound as NULL.
      const put = this.sql(
        "INSERT INTO entries VALUES (?, ifnull(?, x'')) ON CONFLICT DO UPDATE SET value = excluded.value",
      );
      for (const { key, value } of writes) {
        if (value) put.run(key, value);
        else this.sql("DELETE FROM entries WHERE key = ?").run(key);
      }
      this.sql("UPDATE revision SET number = number + 1").run();
      this.sql("COMMIT").run();
      return found;
    } finally {
      this.rollBack();
    }
  }

  rollBack(): void {
    if (this.database.isTransaction) this.database.exec("ROLLBACK");
  }
}

export class SqliteStorage {
  readonly #workspace: Store;
  readonly #libraryFile: string;
  /** Opened when it is first used. */
  #library: Store | undefined;

  constructor(workspaceFile: string, libraryFile: string) {
    if (belongsInPostgres(workspaceFile)) {
      const message = "this workspace is stored in PostgreSQL, which this host cannot reach; use the `pbot` command";
      throw new PbotError("STORAGE_FAILED", message);
    }
    this.#workspace = new Store(workspaceFile);
    this.#libraryFile = libraryFile;
  }

  #with<T>(scope: storage.Scope, work: (store: Store) => T): T {
    try {
      if (scope === "workspace") return work(this.#workspace);
      this.#library ??= new Store(this.#libraryFile);
      return work(this.#library);
    } catch (cause) {
      throw { tag: "failed", val: messageOf(cause) } satisfies storage.StorageError;
    }
  }

  readonly imports: typeof storage = {
    revision: (scope) => this.#with(scope, (store) => store.revision()),
    get: (scope, key) =>
      this.#with(scope, (store) => {
        const row = store.sql("SELECT CAST(value AS BLOB) AS value FROM entries WHERE key = ?").get(key);
        return row?.value as Uint8Array | undefined;
      }),
    scan: (scope, { start, end, limit, descending }) =>
      this.#with(scope, (store) => {
        const rows = store.sql(`${SCAN} ${descending ? "DESC" : "ASC"} LIMIT ?`).all(start, end, limit);
        return rows as unknown as storage.Entry[];
      }),
    commit: (scope, expected, writes) => {
      const found = this.#with(scope, (store) => store.commit(expected, writes));
      if (found !== expected) throw { tag: "stale", val: found } satisfies storage.StorageError;
      return found + 1n;
    },
  };

  /** An instance that runs out of time may be stopped in the middle of a commit. */
  rollBack(): void {
    this.#workspace.rollBack();
    this.#library?.rollBack();
  }

  close(): void {
    this.#workspace.database.close();
    this.#library?.database.close();
  }
}
