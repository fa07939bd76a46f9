-- The limiter records locks itself, in a table that it names after its namespace. This gives that table
-- the rows of earlier releases, in their order.
--
-- The table can exist already: if an older dump is restored while an instance runs, that instance's limiter
-- makes the table again.
CREATE TABLE IF NOT EXISTS catraca_rate_locks (
    number     BIGINT PRIMARY KEY,
    policy     TEXT NOT NULL,
    key        TEXT NOT NULL,
    target     TEXT NOT NULL,
    record     TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

INSERT INTO catraca_rate_locks (number, policy, key, target, record, expires_at)
SELECT number + (SELECT COALESCE(MAX(number), 0) FROM catraca_rate_locks), policy, key, account, record, expires_at
FROM locks;

DROP TABLE locks;
