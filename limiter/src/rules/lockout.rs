//! A guard's rule: failures count in a window, and the one that reaches the limit starts a lock.
//!
//! Attempts under way are holds, and not failures. So they can delay a caller, but never lock one.

use super::{Answer, Counts, Moment, Op, Record, Rules, Verdict};
use crate::Rate;

pub(super) fn apply(record: &mut Record, op: Op, rate: Rate, rules: &Rules, now: Moment) -> Answer {
    let Record { counts, holds, locks, .. } = record;
    // The count can be over the limit without a lock, if the limit was lowered or a write-back added to
    // it. One more try is allowed then, and its failure starts the lock.
    let tries_left = counts.windows.figures(rate, now).remaining.max(1);
    let had_room = holds.update(op, tries_left, rules, now);

    let mut verdict = Verdict::Allowed;
    match op {
        Op::Reserve(_) if !had_room => verdict = Verdict::Busy,
        Op::Fail(_) if tries_left == 1 => {
            *counts = Counts::default();
            locks.lock(rules, now.millis());
            verdict = Verdict::JustLocked;
        }
        Op::Fail(_) => counts.windows.add(1, now, rate, now),
        Op::Add { points, at, .. } => counts.windows.add(points, at.min(now), rate, now),
        _ => {}
    }
    let figures = counts.windows.figures(rate, now);
    Answer { verdict, remaining: figures.remaining.max(1), ..figures }
}
