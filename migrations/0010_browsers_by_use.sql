-- An account keeps the browsers that were used last, which are those that expire last.
CREATE INDEX known_browsers_by_use ON known_browsers (user_id, expires_at);

-- A session's lookup also finds its account's newest browser.
CREATE INDEX known_browsers_by_age ON known_browsers (user_id, id);
DROP INDEX known_browsers_by_user;
