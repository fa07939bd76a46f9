-- The limiter records locks itself, in a table that it names after its namespace. This gives that table
-- the rows of earlier releases, with their numbers.
ALTER TABLE locks RENAME TO catraca_rate_locks;
ALTER TABLE catraca_rate_locks RENAME COLUMN account TO target;
DROP INDEX locks_by_key;
DROP INDEX locks_by_account;

-- The limiter would make this index too, but on a large table that could take longer than its timeout.
CREATE INDEX catraca_rate_locks_by_expiry ON catraca_rate_locks (expires_at);
