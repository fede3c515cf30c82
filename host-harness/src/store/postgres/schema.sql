-- Two hosts may find the tables missing at once.
SELECT pg_advisory_xact_lock(1885499252);

CREATE TABLE IF NOT EXISTS pbot_schema (version integer NOT NULL);
INSERT INTO pbot_schema SELECT 1 WHERE NOT EXISTS (SELECT FROM pbot_schema);

CREATE TABLE IF NOT EXISTS pbot_stores (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    scope text NOT NULL,
    name text NOT NULL,
    revision bigint NOT NULL DEFAULT 0,
    -- The ids of the latest commits, for a writer that lost the answer to one.
    recent bigint[] NOT NULL DEFAULT '{}',
    -- The lease. A library has none.
    token bigint,
    holder text,
    seat text,
    beats bigint NOT NULL DEFAULT 0,
    expires timestamptz,
    UNIQUE (scope, name)
) WITH (fillfactor = 20);

-- A key is head || tail, since an index entry has a limit of size and a key has none.
CREATE TABLE IF NOT EXISTS pbot_entries (
    store bigint NOT NULL REFERENCES pbot_stores ON DELETE CASCADE,
    head bytea NOT NULL,
    tail bytea NOT NULL,
    value bytea NOT NULL
);
CREATE UNIQUE INDEX IF NOT EXISTS pbot_entries_key ON pbot_entries (store, head, sha256(tail));
