use super::{
    Answer, Call, Counts, Locks, Millis, Moment, Op, Receipt, Rules, holds::Holds,
    idempotency::AppliedCalls, lockout, locks::Unlock,
};

/// The whole state of one key under one policy, whatever its rate and its outage mode.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Record {
    pub counts: Counts,
    pub holds: Holds,
    pub locks: Locks,
    pub applied: AppliedCalls,
}

/// What can be done to a key's locks, apart from decisions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum LockChange {
    Block(Millis),
    Unlock,
    /// Clears the counts. It is recorded as an unlock, after which any running block begins again.
    Reset,
    Import(Locks),
}

impl LockChange {
    pub fn clears_the_counts(&self) -> bool {
        matches!(self, Self::Unlock | Self::Reset)
    }
}

impl Record {
    /// Decides one call. The record is this process's own copy, or the one that the store found when it
    /// ran the same call.
    pub fn apply(&mut self, call: &Call, rules: &Rules, now: Moment) -> Answer {
        let now = self.advance_to(rules, now);
        let rate = call.rate;
        let mut answer = if !rate.is_running(now) {
            Answer::refused_for_now(now)
        } else {
            let op = if self.admits(call, now) { call.op } else { call.op.without_counting() };
            if rules.is_guard() {
                lockout::apply(self, op, rate, rules, now)
            } else if rate.is_in_flight() {
                self.holds.apply(op, rate.limit(), rules, now)
            } else {
                self.counts.apply(op, rate, now)
            }
        };

        if let Some(lock) = self.locks.running(now.millis()) {
            answer = answer.under_a_lock(lock.ends, lock.step);
        }
        Answer {
            receipt: Receipt { points: call.op.cost(), spent_at: now, ..answer.receipt },
            next_lock: rules.lock_after(self.locks.step(rules, now.millis())),
            log_only: rules.log_only,
            ..answer
        }
    }

    /// Applies the call for a store that has this record, and returns whether the store must save it. A
    /// record that has merely dropped its expired parts need not be saved, so a refusal writes nothing.
    pub fn apply_in_a_store(&mut self, call: &Call, rules: &Rules, now: Moment) -> bool {
        let clock_went_back = self.is_dated_after(rules, self.locks.after_the_unlock(now));
        self.advance_to(rules, now);
        let before = self.clone();
        self.apply(call, rules, now);
        clock_went_back || *self != before
    }

    /// Whether [`advance_to`](Self::advance_to) would correct any date.
    fn is_dated_after(&self, rules: &Rules, now: Moment) -> bool {
        self.counts.windows.0.iter().any(|window| window.began > now.millis())
            || self.counts.buckets.0.iter().any(|bucket| bucket.at > now)
            || self.holds.expires() > now.millis() + rules.hold_for
    }

    /// Whether the call may count, or make a hold. It also remembers the call's idempotency key.
    fn admits(&mut self, call: &Call, now: Moment) -> bool {
        let is_new = call.idempotency_key.is_none_or(|key| self.applied.insert(key, now));
        match call.op {
            // Nothing new counts while the key is locked, so retries never extend a lock.
            Op::Spend(_) | Op::Reserve(_) | Op::Fail(_) => {
                is_new && self.locks.running(now.millis()).is_none()
            }
            // Whatever has cleared the spend from the count cancels its settlement too.
            Op::Add { receipt, .. } | Op::Refund { receipt, .. } => {
                is_new && receipt.spent_at.millis() >= self.locks.counts_from()
            }
            Op::Peek(_) | Op::Renew(_) | Op::Release(_) => true,
        }
    }

    pub fn change_locks(&mut self, change: &LockChange, rules: &Rules, now: Moment) {
        let mut locks = self.locks.clone();
        match change {
            LockChange::Block(length) => locks.spans.push(locks.new_span(*length, 0, now.millis())),
            LockChange::Import(theirs) => locks.clone_from(theirs),
            LockChange::Unlock => locks.unlock = Some(self.new_unlock(rules, now.millis())),
            LockChange::Reset => {
                // The unlock cancels all that began before it, so the block begins again just after it.
                locks.unlock = Some(self.new_unlock(rules, now.millis()));
                if let Some(ends) = self.locks.blocked_until(now.millis()) {
                    locks.spans.push(locks.new_span(ends - now.millis(), 0, now.millis()));
                }
            }
        }
        if change.clears_the_counts() {
            self.counts = Counts::default();
        }
        self.merge_locks(&locks, rules, now);
    }

    fn new_unlock(&self, rules: &Rules, now: Millis) -> Unlock {
        // It must cancel every lock here, even one that was dated by a clock that is ahead of ours.
        let earliest = now.max(self.locks.unlocked_at().saturating_add(1));
        let at = self.locks.spans.iter().map(|lock| lock.began).fold(earliest, Millis::max);
        // It must also outlast any lock that another process has yet to write back.
        let longest_lock = rules.window + rules.lock_after(u32::MAX) + rules.remember_locks_for;
        Unlock { at, expires: self.expires(rules).max(now + longest_lock) }
    }

    /// Drops what has expired. Returns the time by which to date what happens `now`, as
    /// [`Locks::after_the_unlock`] explains.
    pub fn advance_to(&mut self, rules: &Rules, now: Moment) -> Moment {
        self.locks.drop_expired(rules, now.millis());
        let now = self.locks.after_the_unlock(now);
        self.counts.advance_to(now);
        self.holds.advance_to(rules, now.millis());
        now
    }

    /// When nothing of it matters any more.
    pub fn expires(&self, rules: &Rules) -> Millis {
        self.locks.expires(rules).max(self.counts.expires()).max(self.holds.expires())
    }
}
