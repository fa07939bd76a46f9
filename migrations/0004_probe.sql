-- One row, which every instance writes each second to learn whether the database takes writes.
CREATE TABLE IF NOT EXISTS probe (
    id         BIGINT PRIMARY KEY,
    written_at BIGINT NOT NULL
);
