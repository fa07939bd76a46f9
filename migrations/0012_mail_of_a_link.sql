-- A reset cancels an account's links and known browsers, but spares the code in its own mail, and a browser
-- that this code has unlocked. So both record the id of their mail in `outbox`.

ALTER TABLE links ADD COLUMN mail_id TEXT NOT NULL DEFAULT '';
-- The mail of an older link is unknown, so it gets a value that no other row has.
UPDATE links SET mail_id = secret_hash;

-- NULL unless the browser was unlocked by mail.
ALTER TABLE known_browsers ADD COLUMN mail_id TEXT;
