-- The worker finds its next mail through `outbox_by_kind`. PostgreSQL could use this index in its place,
-- and then read a whole backlog of one kind to learn that no mail of another kind is due.
DROP INDEX outbox_by_state;

-- When the last mail was sent.
CREATE INDEX outbox_sent ON outbox (due_at) WHERE state = 'sent';

-- The mail that a new request can be merged into.
CREATE INDEX outbox_unchecked ON outbox (recipient, kind, state, id) WHERE state = 'new';
