//! The merge law of `rules::merge`.

use fastrand::Rng;

use super::{
    START, after,
    walk::{Usage, Walk, later},
};
use crate::{
    Rate,
    rules::{Call, LockChange, Millis, Moment, Op, Record, Rules},
};

/// Three copies of one key that went their own ways, and sometimes met.
struct Copies {
    rate: Rate,
    rules: Rules,
    now: Moment,
    all: [Record; 3],
}

impl Copies {
    fn check(property: impl Fn(&Self)) {
        let mut rng = Rng::with_seed(chaos::seed());
        for _ in 0..5000 {
            property(&Self::random(&mut rng));
        }
    }

    fn random(rng: &mut Rng) -> Self {
        let walk = Walk::new(Usage::Guard, rng);
        let (rate, rules) = (walk.rate, walk.rules.clone());
        let mut walks = [(); 3].map(|()| walk.clone());
        let mut now = START;
        for _ in 0..rng.usize(..50) {
            now = later(rng, now);
            let met = walks[rng.usize(..3)].record.clone();
            let walk = &mut walks[rng.usize(..3)];
            if rng.u8(..10) == 0 {
                merge(&mut walk.record, &met, &rules, now);
            }
            walk.step(rng, now);
        }
        // Holds stay with their process.
        walks.iter_mut().for_each(|walk| walk.record.holds.0.clear());
        Self { rate, rules, now, all: walks.map(|walk| walk.record) }
    }

    fn merged(&self, a: &Record, b: &Record) -> Record {
        let mut merged = a.clone();
        merge(&mut merged, b, &self.rules, self.now);
        merged
    }

    /// What a caller would find: the failures, the end of the running lock, and the ladder's step.
    fn seen(&self, record: &Record, now: Moment) -> (u32, Option<Millis>, u32) {
        let lock = record.locks.running(now.millis()).map(|lock| lock.ends);
        let step = record.locks.step(&self.rules, now.millis());
        (failures(record, self.rate, &self.rules, now), lock, step)
    }
}

/// What a write-back does to the store's `record`, for a process that has `copy`.
fn merge(record: &mut Record, copy: &Record, rules: &Rules, now: Moment) {
    record.advance_to(rules, now);
    record.merge_locks(&copy.locks, rules, now);
    record.restore_from(copy.counts.clone(), now);
}

fn failures(record: &Record, rate: Rate, rules: &Rules, now: Moment) -> u32 {
    record.clone().apply(&Call::new(Op::Peek(1), rate), rules, now).used
}

#[test]
fn merging_can_be_repeated() {
    Copies::check(|copies| {
        let [a, b, _] = &copies.all;
        let once = copies.merged(a, b);
        assert_eq!(copies.merged(&once, b).locks, once.locks);
        assert_eq!(
            copies.seen(&copies.merged(&once, b), copies.now),
            copies.seen(&once, copies.now)
        );
        assert_eq!(copies.merged(&once, &once), once);
    });
}

#[test]
fn merging_locks_can_be_reordered() {
    Copies::check(|copies| {
        let [a, b, c] = &copies.all;
        assert_eq!(copies.merged(a, b).locks, copies.merged(b, a).locks);
        let left = copies.merged(&copies.merged(a, b), c);
        assert_eq!(left.locks, copies.merged(a, &copies.merged(b, c)).locks);
    });
}

#[test]
fn merging_never_shortens_a_lock_that_support_left_alone() {
    Copies::check(|copies| {
        let [a, b, _] = &copies.all;
        let Some(lock) = a.locks.running(copies.now.millis()) else { return };
        if b.locks.unlocked_at() < lock.began {
            let (_, ends, step) = copies.seen(&copies.merged(a, b), copies.now);
            assert!(ends >= Some(lock.ends) && step >= lock.step);
        }
    });
}

#[test]
fn merging_takes_the_maximum_of_failures_not_their_sum() {
    Copies::check(|copies| {
        let failures =
            |record| copies.seen(&copies.merged(&Record::default(), record), copies.now).0;
        let [a, b, _] =
            copies.all.clone().map(|record| Record { counts: record.counts, ..Record::default() });
        assert_eq!(failures(&copies.merged(&a, &b)), failures(&a).max(failures(&b)));
    });
}

#[test]
fn merging_never_brings_back_what_support_lifted() {
    Copies::check(|copies| {
        let [a, stale, unheard_of] = &copies.all;
        let (rules, now) = (&copies.rules, after(copies.now, 10));
        let mut record = copies.merged(a, stale);
        record.change_locks(&LockChange::Unlock, rules, now);

        for later in [0, 30, 100, 1000].map(|millis| after(now, millis)) {
            merge(&mut record, stale, rules, later);
            merge(&mut record, unheard_of, rules, later);
            assert_eq!(copies.seen(&record, later), (0, None, 0));
        }
    });
}

#[test]
fn failures_that_led_to_a_lock_never_return() {
    const DAY: Millis = 24 * 3_600_000;
    let rate = "10/7d".parse().unwrap();
    let rules = super::rules(rate, Some("30m"));
    let mut record = Record::default();
    let mut fail = |times| {
        for _ in 0..times {
            record.apply(&Call::new(Op::Fail(None), rate), &rules, START);
        }
        record.clone()
    };
    let (stale, mut locked, later) = (fail(9), fail(1), after(START, 2 * DAY));
    merge(&mut locked, &stale, &rules, later);
    assert_eq!(
        (failures(&locked, rate, &rules, later), locked.locks.step(&rules, later.millis())),
        (0, 0)
    );
}
