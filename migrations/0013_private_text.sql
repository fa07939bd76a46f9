-- What the user typed on a page that was opened before this time is shown to nobody else.
-- `web/typed_text.rs` explains why.
ALTER TABLE users ADD COLUMN text_private_before BIGINT NOT NULL DEFAULT 0;
