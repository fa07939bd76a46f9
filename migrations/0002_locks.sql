-- Every statement may be run twice, so that a fleet can go back a release and come forward again.

-- Each lock, block and unlock, as `limiter::LockRecord` in JSON. Rows are added and never changed.
CREATE TABLE IF NOT EXISTS locks (
    -- One more than the highest that was committed, so that rows commit in this order.
    number     BIGINT PRIMARY KEY,
    policy     TEXT NOT NULL,
    key        TEXT NOT NULL,
    -- A hash of the email whose try started the lock. Empty for what support did.
    account    TEXT NOT NULL,
    record     TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX IF NOT EXISTS locks_by_key ON locks (key);
CREATE INDEX IF NOT EXISTS locks_by_account ON locks (account);

-- Mail is taken by its kind.
CREATE INDEX IF NOT EXISTS outbox_by_kind ON outbox (state, kind, due_at);
