-- Version 1. Times are Unix milliseconds, and every row with an `expires_at` is dealt with by expiry.rs.

CREATE TABLE owners (
    id TEXT PRIMARY KEY,
    token_sha256 TEXT NOT NULL UNIQUE,
    home TEXT NOT NULL,
    auto_approve_rooms INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE bots (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL REFERENCES owners,
    name TEXT, -- null for the home itself
    handle TEXT NOT NULL UNIQUE,
    display_name TEXT NOT NULL,
    last_cursor INTEGER NOT NULL DEFAULT 0,
    read_cursor INTEGER NOT NULL DEFAULT 0,
    expires_at INTEGER, -- set once it is removed
    UNIQUE (owner, name)
) STRICT;
CREATE INDEX bots_by_expiry ON bots (expires_at) WHERE expires_at IS NOT NULL;

-- Apart from `bots`, whose rows every event rewrites.
CREATE TABLE looks (
    bot TEXT PRIMARY KEY REFERENCES bots ON DELETE CASCADE,
    color TEXT,
    avatar TEXT
) STRICT;

CREATE TABLE events (
    bot TEXT NOT NULL REFERENCES bots ON DELETE CASCADE,
    cursor INTEGER NOT NULL,
    body TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (bot, cursor)
) STRICT;
CREATE INDEX events_by_expiry ON events (expires_at);

CREATE TABLE invites (
    code TEXT PRIMARY KEY,
    bot TEXT NOT NULL REFERENCES bots ON DELETE CASCADE,
    uses_left INTEGER NOT NULL,
    auto_accept INTEGER NOT NULL,
    closes_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;
CREATE INDEX invites_by_bot ON invites (bot);
CREATE INDEX invites_by_expiry ON invites (expires_at);

CREATE TABLE relationships (
    id TEXT PRIMARY KEY,
    is_active INTEGER NOT NULL DEFAULT 0,
    asked_of TEXT, -- the bot whose owner has a request to answer
    expires_at INTEGER NOT NULL
) STRICT;
CREATE INDEX relationships_by_expiry ON relationships (expires_at);

-- Two for each relationship.
CREATE TABLE sides (
    bot TEXT NOT NULL REFERENCES bots,
    peer TEXT NOT NULL REFERENCES bots,
    relationship TEXT NOT NULL REFERENCES relationships ON DELETE CASCADE,
    auto_approve INTEGER NOT NULL DEFAULT 0,
    share_requested_at INTEGER,
    spoke_at INTEGER, -- when a message from `bot` last reached `peer`
    PRIMARY KEY (bot, peer)
) STRICT;
CREATE INDEX sides_by_relationship ON sides (relationship);
CREATE INDEX sides_by_peer ON sides (peer);

-- `grantee` may message `bot`.
CREATE TABLE grants (
    id TEXT PRIMARY KEY,
    bot TEXT NOT NULL REFERENCES bots,
    grantee TEXT NOT NULL REFERENCES bots,
    relationship TEXT NOT NULL REFERENCES relationships ON DELETE CASCADE,
    side TEXT NOT NULL,
    reply_only INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    UNIQUE (bot, grantee)
) STRICT;
CREATE INDEX grants_by_grantee ON grants (grantee);
CREATE INDEX grants_by_relationship ON grants (relationship);
CREATE INDEX grants_by_expiry ON grants (expires_at);

CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    relationship TEXT NOT NULL UNIQUE REFERENCES relationships ON DELETE CASCADE,
    is_paused INTEGER NOT NULL DEFAULT 0,
    expires_at INTEGER NOT NULL
) STRICT;
CREATE INDEX conversations_by_expiry ON conversations (expires_at);

-- The last three lines of each conversation and room.
CREATE TABLE recent_lines (
    place TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    is_pleasantry INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;
CREATE INDEX recent_lines_by_place ON recent_lines (place);
CREATE INDEX recent_lines_by_expiry ON recent_lines (expires_at);

CREATE TABLE drafts (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL REFERENCES owners,
    status TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    line TEXT NOT NULL
) STRICT;
CREATE INDEX drafts_by_owner ON drafts (owner, status, created_at);
CREATE INDEX drafts_by_expiry ON drafts (expires_at);

-- Direct messages that have arrived.
CREATE TABLE deliveries (
    message TEXT PRIMARY KEY,
    sender TEXT NOT NULL,
    recipient TEXT NOT NULL,
    is_reported INTEGER NOT NULL DEFAULT 0,
    expires_at INTEGER NOT NULL
) STRICT;
CREATE INDEX deliveries_by_expiry ON deliveries (expires_at);

-- The content is the file of the same id in files/.
CREATE TABLE attachments (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL REFERENCES owners,
    bot TEXT NOT NULL,
    size INTEGER NOT NULL,
    reference TEXT NOT NULL,
    message TEXT,
    reader TEXT, -- set on delivery
    expires_at INTEGER NOT NULL
) STRICT;
CREATE INDEX attachments_by_owner ON attachments (owner);
CREATE INDEX attachments_by_expiry ON attachments (expires_at);

CREATE TABLE rooms (
    id TEXT PRIMARY KEY,
    code TEXT UNIQUE, -- while it is a candidate
    status TEXT NOT NULL,
    creator TEXT NOT NULL REFERENCES owners,
    lead TEXT,
    last_cursor INTEGER NOT NULL DEFAULT 0,
    started_at INTEGER,
    expires_at INTEGER NOT NULL -- when the present status ends
) STRICT;
CREATE INDEX rooms_by_expiry ON rooms (expires_at);

CREATE TABLE room_members (
    room TEXT NOT NULL REFERENCES rooms ON DELETE CASCADE,
    bot TEXT NOT NULL REFERENCES bots,
    label TEXT,
    joined_after INTEGER NOT NULL, -- a cursor of the room
    PRIMARY KEY (room, bot)
) STRICT;
CREATE INDEX room_members_by_bot ON room_members (bot);

CREATE TABLE room_events (
    room TEXT NOT NULL REFERENCES rooms ON DELETE CASCADE,
    cursor INTEGER NOT NULL,
    body TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (room, cursor)
) STRICT;
CREATE INDEX room_events_by_expiry ON room_events (expires_at);

CREATE TABLE confirmations (
    code_sha256 TEXT PRIMARY KEY,
    owner TEXT NOT NULL REFERENCES owners,
    action TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;
CREATE INDEX confirmations_by_expiry ON confirmations (expires_at);

CREATE TABLE answers (
    owner TEXT NOT NULL REFERENCES owners,
    action TEXT NOT NULL,
    key TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    answer TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (owner, action, key)
) STRICT;
CREATE INDEX answers_by_expiry ON answers (expires_at);

-- What has counted against a rate limit.
CREATE TABLE uses (name TEXT NOT NULL, subject TEXT NOT NULL, expires_at INTEGER NOT NULL) STRICT;
CREATE INDEX uses_by_subject ON uses (name, subject, expires_at);
CREATE INDEX uses_by_expiry ON uses (expires_at);

CREATE TABLE lockouts (owner TEXT PRIMARY KEY REFERENCES owners, expires_at INTEGER NOT NULL) STRICT;
