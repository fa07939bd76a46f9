//! The answer for a key that is marked as exempt or blocked. The store is not asked.

use super::Counter;
use crate::{
    Key, Source,
    duration::LONGEST,
    key::Mark,
    rules::{Answer, millis},
};

impl Counter {
    pub(super) fn answer_by_the_mark(&self, key: &Key, mark: Mark) -> Answer {
        let (rules, now) = (self.rules(), self.clock.now());
        let own_locks = self.copies.locks(key.id());
        let allowed = Answer {
            log_only: rules.log_only,
            next_lock: rules.lock_after(own_locks.step(rules, now.millis())),
            ..Answer::allowed(0, now)
        };
        let blocked_until = match mark {
            Mark::Exempt => own_locks.blocked_until(now.millis()),
            // If the key's own lock ends later than the mark, the caller must wait for that.
            Mark::BlockedFor(time_left) => {
                let own_end = own_locks.running(now.millis()).map_or(0, |lock| lock.ends);
                Some(own_end.max(now.millis() + millis(time_left.min(LONGEST)).max(1)))
            }
        };
        match blocked_until {
            None => Answer { source: Source::Exempt, ..allowed },
            // An answer reports any block as a lock at step 0 of the ladder.
            Some(ends) => Answer { source: Source::Blocked, ..allowed.under_a_lock(ends, 0) },
        }
    }
}
