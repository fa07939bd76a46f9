-- Each form that a browser has sent in the last day, so that sending it again does nothing more.
CREATE TABLE IF NOT EXISTS form_posts (
    -- A hash of the browser's cookie and of all that it sent.
    id         TEXT PRIMARY KEY,
    -- Encrypted with a key that only that cookie gives. Empty until the post is answered.
    answer     TEXT NOT NULL,
    updated_at BIGINT NOT NULL
);
