use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::{Algorithm, Call, Locks, Op, Reading, Rules, Verdict};
use crate::clock::{Millis, Moment};

/// The whole state of one key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record<A> {
    #[serde(flatten)]
    pub locks: Locks,
    #[serde(flatten)]
    pub count: A,
    /// Boxed, since few records have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    revision: Option<Box<Revision>>,
}

/// Marks a count that was lowered on purpose.
///
/// A merge keeps the higher count, so any instance's older copy would undo a refund. A refund
/// therefore makes a new revision, and copies of earlier ones are ignored.
///
/// Only a copy that was counted on in an outage must not be ignored. It is *reconciled*: the higher
/// count stands, and earlier spends can no longer be refunded, since nobody knows any more whose
/// points the count holds. So an outage may lose a refund, but never frees another's points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Revision {
    /// At least the time of the revision, so that it also grows across an expiry.
    number: u64,
    /// The number of the last reconciliation.
    reconciled: u64,
    /// When the last copy of an earlier revision has expired.
    expires: Millis,
}

impl<A: Algorithm> Record<A> {
    pub fn of(count: A) -> Self {
        Self { count, ..Self::default() }
    }

    pub fn step(&mut self, rules: &Rules, call: Call, now: Moment) -> Verdict {
        self.tidy(rules, now);
        let verdict = self.decide(rules, call, now);
        self.tidy(rules, now);
        verdict
    }

    fn decide(&mut self, rules: &Rules, call: Call, now: Moment) -> Verdict {
        let expires = self.count.expires(rules);
        match call.op {
            Op::Look(_) | Op::Show => {}
            Op::Unlock => self.locks.lift(rules, self.count.began(), expires, now.millis()),
            Op::Block(length) => self.locks.start(length, 0, now.millis()),
            Op::Spend(_) if self.locks.running(now.millis()).is_some() => return Verdict::Refused,
            Op::Refund(refund) if refund.revision < self.revision().reconciled => {}
            op => {
                let lowered = match op {
                    Op::Spend(_) => self.count.adopt(rules, call.terms, now),
                    op => matches!(op, Op::Refund(_)),
                };
                if lowered {
                    self.revise(expires, now);
                }
                return self.count.step(&mut self.locks, rules, call, now);
            }
        }
        Verdict::Allowed
    }

    /// Reads the record that `call` left behind.
    pub fn read(&self, rules: &Rules, call: Call, verdict: Verdict, now: Moment) -> Reading {
        let (usage, lock) =
            (self.count.usage(&self.locks, call, now), self.locks.running(now.millis()));
        let retry_at = usage.retry_at.max(Moment::from_millis(lock.map_or(0, |lock| lock.ends)));
        Reading {
            verdict: match call.op {
                Op::Spend(_) | Op::Reserve(_) | Op::Fail(_) => verdict,
                _ if retry_at > now => Verdict::Refused,
                _ => Verdict::Allowed,
            },
            now,
            remaining: lock.map_or(usage.remaining, |_| 0),
            retry_at,
            resets_at: lock.map_or(usage.resets_at, |_| retry_at),
            lock_step: lock.map(|lock| lock.step),
            next_lock: rules.lock_after(self.locks.step(rules, now.millis())),
            receipt: usage.receipt,
            revision: self.revision().number,
        }
    }

    /// Takes in another copy. The count of the later revision stands, or else the higher one.
    pub fn merge(&mut self, mut other: Self, rules: &Rules, now: Moment) {
        self.merge_locks(&mut other, rules, now);
        match other.revision().number.cmp(&self.revision().number) {
            Ordering::Less => {}
            Ordering::Equal => self.count.merge(&other.count, now),
            Ordering::Greater => (self.count, self.revision) = (other.count, other.revision),
        }
        self.tidy(rules, now);
    }

    /// Takes in a copy when one of the two was counted on without the other's knowledge.
    pub fn reconcile(&mut self, mut other: Self, rules: &Rules, now: Moment) {
        self.merge_locks(&mut other, rules, now);
        let expires = self.count.expires(rules).max(other.count.expires(rules));
        self.count.merge(&other.count, now);
        if A::REFUNDS {
            let ours = self.revise(expires.max(other.revision().expires), now);
            ours.number = ours.number.max(other.revision().number + 1);
            ours.reconciled = ours.number;
        }
        self.tidy(rules, now);
    }

    /// Also drops from both counts what the locks void, so that it cannot outweigh the rest.
    fn merge_locks(&mut self, other: &mut Self, rules: &Rules, now: Moment) {
        self.locks.merge(&other.locks, rules, now.millis());
        other.locks.clone_from(&self.locks);
        other.tidy(rules, now);
        self.tidy(rules, now);
    }

    /// What Redis does with the copy that a call carries.
    #[cfg(test)]
    pub fn take_in(&mut self, mut known: Self, diverged: bool, rules: &Rules, now: Moment) {
        self.tidy(rules, now);
        known.tidy(rules, now);
        match diverged || known.revision().number > self.revision().number {
            true => self.reconcile(known, rules, now),
            false => self.merge(known, rules, now),
        }
    }

    /// When nothing of it matters any more.
    pub fn expires(&self, rules: &Rules) -> Millis {
        self.locks.expires(rules).max(self.count.expires(rules)).max(self.revision().expires)
    }

    pub fn tidy(&mut self, rules: &Rules, now: Moment) {
        self.locks.tidy(rules, now.millis());
        self.count.tidy(&self.locks, rules, now);
        self.revision.take_if(|revision| revision.expires <= now.millis());
    }

    fn revision(&self) -> Revision {
        self.revision.as_deref().copied().unwrap_or_default()
    }

    /// `expires` is that of the count which the new revision replaces.
    fn revise(&mut self, expires: Millis, now: Moment) -> &mut Revision {
        let revision = self.revision.get_or_insert_default();
        revision.number = now.millis().max(revision.number + 1);
        revision.expires = revision.expires.max(expires);
        revision
    }
}
