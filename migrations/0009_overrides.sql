-- The overrides that `catraca limits` has set. Of each kind, a subject has at most one that is
-- temporary and one that is not.
CREATE TABLE overrides (
    -- An email address, a range such as 192.0.2.0/24, or `everyone`.
    subject      TEXT NOT NULL,
    -- `api`, `email`, `exempt` or `block`.
    kind         TEXT NOT NULL,
    -- For `api` and `email`, a rate such as 1000/1m. Otherwise it is empty.
    rate         TEXT NOT NULL,
    -- 1 if it was set for a time, and otherwise 0.
    is_temporary BIGINT NOT NULL,
    set_at       BIGINT NOT NULL,
    -- NULL if it has no end, and 0 once it is unset.
    ends_at      BIGINT,
    -- Counts the writes to the whole table. Instances read the rows above the last number that they have.
    number       BIGINT NOT NULL UNIQUE,
    PRIMARY KEY (subject, kind, is_temporary)
);
