-- This table cached responses for a minute. `idempotency_keys` makes forms act once without it.
DROP TABLE IF EXISTS form_posts;
