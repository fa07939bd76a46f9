-- When a form with text that the user had typed was last refused, or 0. `web/typed_text.rs` explains its use.
ALTER TABLE users ADD COLUMN form_refused_at BIGINT NOT NULL DEFAULT 0;
