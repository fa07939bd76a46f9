-- Do not start an index with `state`, as these two did. When its statistics are older than a backlog,
-- PostgreSQL expects no rows in that state, and reads the whole backlog through such an index to find one id.
DROP INDEX outbox_by_state;
DROP INDEX outbox_by_kind;

-- The mail of each kind that is due next.
CREATE INDEX outbox_by_kind ON outbox (kind, state, due_at);

-- When the last mail was sent.
CREATE INDEX outbox_sent ON outbox (due_at) WHERE state = 'sent';

-- The mail that a new request can be merged into.
CREATE INDEX outbox_by_request ON outbox (recipient, kind, state);
