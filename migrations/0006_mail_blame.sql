-- What caused the last failed delivery: `outage`, `us`, `deferred`, `unclear` or `this_mail`. A user
-- may read `reason` only if this is `this_mail`.
ALTER TABLE outbox ADD COLUMN blame TEXT NOT NULL DEFAULT '';

-- When the relay first refused the mail's recipient or message, or 0 if it has not.
ALTER TABLE outbox ADD COLUMN refused_at BIGINT NOT NULL DEFAULT 0;

-- Older rows have only the relay's words. These are the ones that are plainly about the recipient.
UPDATE outbox SET blame = 'this_mail'
WHERE state = 'failed'
  AND (reason LIKE 'permanent error (55_): 5.1.1 %' OR reason LIKE '%(no SMTPUTF8)')
  AND LOWER(reason) NOT LIKE '%sender%';
