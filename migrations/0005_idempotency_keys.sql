-- The actions that browsers have done lately, so that a repeat does nothing more.
CREATE TABLE IF NOT EXISTS idempotency_keys (
    -- A hash of the browser's cookie, and of the form that it sent or the link that it used.
    key_hash   TEXT PRIMARY KEY,
    -- Random. Together with that cookie, it gives the secrets that the action made.
    salt       TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
