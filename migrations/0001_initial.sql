-- One schema for SQLite and PostgreSQL. Ids are UUIDv7, so they sort by age. Times are
-- milliseconds since 1970. Of a secret, only its SHA-256 is kept.

CREATE TABLE users (
    id            TEXT PRIMARY KEY,
    email         TEXT NOT NULL UNIQUE,
    password_hash TEXT NOT NULL,
    created_at    BIGINT NOT NULL
);

-- A browser that has proved itself to one account, and has a guess counter of its own.
CREATE TABLE known_browsers (
    id          TEXT PRIMARY KEY,
    user_id     TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    secret_hash TEXT NOT NULL UNIQUE,
    expires_at  BIGINT NOT NULL
);
CREATE INDEX known_browsers_by_user ON known_browsers (user_id);

-- Forgetting a browser ends its session. Signing out leaves the browser known.
CREATE TABLE sessions (
    browser_id  TEXT PRIMARY KEY REFERENCES known_browsers (id) ON DELETE CASCADE,
    user_id     TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    secret_hash TEXT NOT NULL UNIQUE,
    agent       TEXT NOT NULL,
    address     TEXT NOT NULL,
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT NOT NULL
);
CREATE INDEX sessions_by_user ON sessions (user_id);

CREATE TABLE api_tokens (
    id          TEXT PRIMARY KEY,
    user_id     TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    secret_hash TEXT NOT NULL UNIQUE,
    name        TEXT NOT NULL,
    created_at  BIGINT NOT NULL
);
CREATE INDEX api_tokens_by_user ON api_tokens (user_id, id);

-- Emailed links and codes. They name an address, since a sign-up has no user yet.
CREATE TABLE links (
    secret_hash TEXT PRIMARY KEY,
    purpose     TEXT NOT NULL,
    email       TEXT NOT NULL,
    expires_at  BIGINT NOT NULL
);
CREATE INDEX links_by_email ON links (email);

-- What the activity report lists.
CREATE TABLE activity (
    id         TEXT PRIMARY KEY,
    user_id    TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    what       TEXT NOT NULL,
    address    TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX activity_by_user ON activity (user_id, id);

-- Every mail. Its state goes from `new` (the limit has not been asked), perhaps through `waiting`
-- (over the limit), to `queued` (paid for), and ends as `sent` or `failed`.
CREATE TABLE outbox (
    id           TEXT PRIMARY KEY,
    kind         TEXT NOT NULL,
    recipient    TEXT NOT NULL,
    -- The address without its tag and such: all rows of one mailbox share a limit.
    mailbox      TEXT NOT NULL,
    -- Empty unless the user wrote it.
    subject      TEXT NOT NULL,
    body         TEXT NOT NULL,
    -- How many requests or events were joined into this row while it waited.
    events       BIGINT NOT NULL DEFAULT 1,
    state        TEXT NOT NULL,
    -- Why the last delivery failed.
    reason       TEXT NOT NULL DEFAULT '',
    attempts     BIGINT NOT NULL DEFAULT 0,
    created_at   BIGINT NOT NULL,
    queued_at    BIGINT NOT NULL DEFAULT 0,
    due_at       BIGINT NOT NULL,
    leased_until BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX outbox_by_state ON outbox (state, due_at);
CREATE INDEX outbox_by_recipient ON outbox (recipient, id);
CREATE INDEX outbox_by_mailbox ON outbox (mailbox, state);
CREATE UNIQUE INDEX outbox_one_waiting ON outbox (kind, recipient) WHERE state = 'waiting';
