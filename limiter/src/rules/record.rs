use super::{Algorithm, Answer, Call, Locks, Millis, Moment, Rules, Verdict, locks::Unlock};

/// The whole state of one key.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Record<A> {
    pub count: A,
    /// `None` if there are none. Few keys have any, so this keeps the usual record small.
    pub(super) locks: Option<Box<Locks>>,
}

/// What can be done to a key's locks, apart from decisions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum LockChange {
    Block(Millis),
    Unlock,
    Import(Locks),
}

impl<A: Algorithm> Record<A> {
    pub fn new(count: A, locks: Locks) -> Self {
        Self { count, locks: (!locks.is_empty()).then(|| Box::new(locks)) }
    }

    /// Decides one call. Every answer that is counted comes from here, whether the record is this
    /// process's own copy or was found in Redis.
    pub fn apply(&mut self, call: Call, rules: &Rules, now: Moment) -> Answer {
        self.advance_to(rules, now);
        let locks = self.locks.as_deref().unwrap_or(Locks::NONE);
        let is_locked = locks.running(now.millis()).is_some();
        let op = if is_locked { call.op.while_locked() } else { call.op };
        let mut answer = if call.rate.period().contains(now) {
            self.count.apply(Call { op, ..call }, locks, rules, now)
        } else {
            Answer::refused_for_now(now)
        };

        if answer.verdict == Verdict::JustLocked {
            self.locks.get_or_insert_default().lock(rules, now.millis());
        } else if is_locked {
            answer.verdict = Verdict::Refused;
        }
        if let Some(lock) = self.locks().running(now.millis()) {
            answer.remaining = 0;
            answer.retry_at = answer.retry_at.max(Moment::from_millis(lock.ends));
            answer.more_at = answer.retry_at;
            answer.resets_at = answer.retry_at;
            answer.lock_step = Some(lock.step);
        }
        answer.next_lock = rules.lock_after(self.locks().step(rules, now.millis()));
        answer.log_only = rules.log_only;
        answer
    }

    pub fn change_locks(&mut self, change: &LockChange, rules: &Rules, now: Moment) {
        self.advance_to(rules, now);
        let mut locks = self.locks().clone();
        match change {
            LockChange::Block(length) => locks.spans.push(locks.new_span(*length, 0, now.millis())),
            LockChange::Import(theirs) => locks.clone_from(theirs),
            LockChange::Unlock => {
                locks.unlock = Some(self.new_unlock(rules, now.millis()));
                self.count.clear_up_to(Millis::MAX);
            }
        }
        self.merge_locks(&locks, rules, now);
    }

    fn new_unlock(&self, rules: &Rules, now: Millis) -> Unlock {
        // It must cancel every lock here, even one that was dated by a clock that is ahead of ours.
        let earliest = now.max(self.locks().unlocked_at().saturating_add(1));
        let at = self.locks().spans.iter().map(|lock| lock.began).fold(earliest, Millis::max);
        // It must also outlast any lock that another process has yet to write back.
        let longest_lock = rules.window + rules.lock_after(u32::MAX) + rules.remember_locks_for;
        Unlock { at, expires: self.expires(rules).max(now + longest_lock) }
    }

    /// Drops what has expired. See [`Algorithm::advance_to`].
    pub fn advance_to(&mut self, rules: &Rules, now: Moment) {
        self.count.advance_to(now);
        if let Some(locks) = &mut self.locks {
            locks.drop_expired(rules, now.millis());
        }
        self.locks.take_if(|locks| locks.is_empty());
    }

    /// When nothing of it matters any more.
    pub fn expires(&self, rules: &Rules) -> Millis {
        self.locks().expires(rules).max(self.count.expires())
    }

    pub fn locks(&self) -> &Locks {
        self.locks.as_deref().unwrap_or(Locks::NONE)
    }
}
