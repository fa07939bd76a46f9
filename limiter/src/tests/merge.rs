use fastrand::Rng;

use super::{START, random_op, random_pause, random_rules};
use crate::{
    clock::Millis,
    rules::{History, Op, Record, Rules, Verdict},
};

/// Three copies of one key that went their own ways, and sometimes met.
struct Copies {
    rules: Rules,
    now: Millis,
    all: [History; 3],
}

impl Copies {
    fn check(property: impl Fn(&Self)) {
        let mut rng = Rng::with_seed(chaos::seed());
        for _ in 0..5000 {
            property(&Self::random(&mut rng));
        }
    }

    fn random(rng: &mut Rng) -> Self {
        let rules = random_rules(rng, true);
        let mut records: [Record; 3] = Default::default();
        let mut now = START;
        for _ in 0..rng.usize(..50) {
            now += random_pause(rng);
            let met = records[rng.usize(..3)].history.clone();
            let record = &mut records[rng.usize(..3)];
            if rng.u8(..10) == 0 {
                record.history.merge(&met, &rules, now);
            }
            record.step(&rules, random_op(rng, &rules, record), now);
        }
        let all = records.map(|record| record.history);
        Self { rules, now, all }
    }

    fn merged(&self, a: &History, b: &History) -> History {
        let mut merged = a.clone();
        merged.merge(b, &self.rules, self.now);
        merged
    }
}

#[test]
fn merging_can_be_repeated() {
    Copies::check(|copies| {
        let [a, b, _] = &copies.all;
        let once = copies.merged(a, b);
        assert_eq!(copies.merged(&once, b), once);
        assert_eq!(copies.merged(&once, &once), once);
    });
}

#[test]
fn merging_can_be_reordered() {
    Copies::check(|copies| {
        let [a, b, c] = &copies.all;
        assert_eq!(copies.merged(a, b), copies.merged(b, a));
        let left = copies.merged(&copies.merged(a, b), c);
        assert_eq!(left, copies.merged(a, &copies.merged(b, c)));
    });
}

#[test]
fn merging_never_shortens_a_lock_that_support_left_alone() {
    Copies::check(|copies| {
        let [a, b, _] = &copies.all;
        let merged = copies.merged(a, b);
        let unlocked_at = merged.unlock.map_or(0, |unlock| unlock.at);
        for lock in &a.locks {
            if lock.ends > copies.now && lock.began > unlocked_at {
                assert!(merged.last_lock().unwrap().ends >= lock.ends);
                assert!(merged.step() >= lock.step);
            }
        }
    });
}

#[test]
fn merging_takes_the_maximum_of_failures_not_their_sum() {
    Copies::check(|copies| {
        let [a, b, _] = copies.all.clone().map(|history| {
            let tallies = History { tallies: history.tallies, ..History::default() };
            copies.merged(&tallies, &History::default())
        });
        assert_eq!(copies.merged(&a, &b).spent(), a.spent().max(b.spent()));
    });
}

#[test]
fn merging_never_brings_back_what_support_lifted() {
    Copies::check(|copies| {
        let [a, stale, unheard_of] = &copies.all;
        let (rules, now) = (&copies.rules, copies.now + 10);
        let mut record = Record { history: copies.merged(a, stale), holds: Vec::new() };
        record.step(rules, Op::Unlock, now);

        for later in [now, now + 30, now + 100, now + 1000] {
            record.history.merge(stale, rules, later);
            record.history.merge(unheard_of, rules, later);
            assert_eq!(record.step(rules, Op::Look, later), Verdict::Allowed);
            assert_eq!((record.history.spent(), record.history.step()), (0, 0));
        }
    });
}
