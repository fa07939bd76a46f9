-- What caused the last failed delivery: `outage`, `us`, `deferred`, `unclear` or `this_mail`. A user
-- may read `reason` only if this is `this_mail`.
ALTER TABLE outbox ADD COLUMN blame TEXT NOT NULL DEFAULT '';

-- When a delivery first failed as `deferred` or `unclear`, or 0 if none has.
ALTER TABLE outbox ADD COLUMN refused_at BIGINT NOT NULL DEFAULT 0;

-- Older rows have only the relay's words. Those stay visible if they say that the recipient is
-- unknown (the code 5.1.1) and name no other address, or that the recipient needs SMTPUTF8.
UPDATE outbox SET blame = 'this_mail'
WHERE state = 'failed'
  AND (reason LIKE 'permanent error (550): 5.1.1 %' OR reason LIKE '%(no SMTPUTF8)')
  AND (reason NOT LIKE '%@%' OR reason LIKE '%' || recipient || '%')
  AND LOWER(reason) NOT LIKE '%sender%';
