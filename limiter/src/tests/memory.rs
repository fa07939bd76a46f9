//! The cap on keys in memory, and how memory follows Redis.

use std::{num::NonZeroU32, sync::Arc};

use super::{START, after};
use crate::{
    Outage, Policy, Rate,
    algorithms::Lockout,
    memory::{Memory, Records, Setup, WhenFull},
    report::{Registration, Reporter},
    rules::{Call, Epoch, HoldId, LockChange, Millis, Op, Reply, Stored, Verdict},
};

struct Guarded {
    memory: Records<Lockout>,
    rate: Rate,
}

impl Guarded {
    fn with_cap(cap: usize) -> Self {
        let rate = "3/15m".parse().unwrap();
        let rules = super::rules(rate, Some("30m"));
        let when_full = WhenFull::Overflow;
        let setup = Setup { rules, cap, when_full, has_redis: true, shared_by: None };
        let reporter = Arc::new(Reporter::new("test".into(), None));
        let report =
            Registration::new(&reporter, &Policy::new("logins", rate, Outage::LimitLocally), true);
        Self { memory: Records::new(setup, report), rate }
    }

    fn step(&self, id: &str, op: Op, elapsed: Millis) -> Verdict {
        let call = Call { op, rate: self.rate };
        self.memory.decide(id, call, after(START, elapsed)).unwrap().verdict
    }

    /// Guesses until refused, and returns how many guesses there were.
    fn guesses(&self, id: &str, elapsed: Millis) -> usize {
        let guess = |_: &usize| {
            let hold = HoldId::random();
            self.step(id, Op::Reserve(hold), elapsed) == Verdict::Allowed
                && self.step(id, Op::Fail(Some(hold)), elapsed) != Verdict::Refused
        };
        (0..100).take_while(guess).count()
    }
}

#[test]
fn ten_times_the_cap_in_new_keys_evicts_nothing_and_frees_nobody() {
    let guarded = Guarded::with_cap(500);
    assert_eq!(guarded.guesses("locked", 0), 3);

    let guesses: Vec<_> = (0..5000).map(|n| guarded.guesses(&format!("new-{n}"), n)).collect();

    assert!(guesses.iter().all(|guesses| *guesses <= 3));
    assert_eq!(guesses.iter().sum::<usize>(), 3 * (499 + 6), "the rest share 6 counters");
    assert_eq!(guarded.guesses("locked", 5000), 0);
    assert_eq!(guarded.memory.ids().len(), 500, "overflow stays local");
}

#[test]
fn room_in_the_table_gives_a_key_on_overflow_no_fresh_start() {
    let guarded = Guarded::with_cap(1);
    guarded.step("tenant", Op::Reserve(HoldId::random()), 0);
    assert_eq!(guarded.guesses("late", 0), 3);

    let tenant_has_lapsed = 60_000;
    assert_eq!(guarded.guesses("late", tenant_has_lapsed), 0);
}

#[test]
fn expired_entries_make_room() {
    let guarded = Guarded::with_cap(1);
    guarded.guesses("old", 0);
    guarded.guesses("new", 48 * 3_600_000);
    assert_eq!(guarded.memory.ids(), ["new"]);
}

#[test]
fn imported_locks_and_new_keys_do_not_take_each_others_room() {
    let (elsewhere, here) = (Guarded::with_cap(1), Guarded::with_cap(1));
    elsewhere.guesses("locked", 0);
    let lock = LockChange::Import(elsewhere.memory.locks("locked"));

    here.memory.change_locks("first", &lock, START).unwrap();
    assert_eq!(here.guesses("new", 0), 3);
    here.memory.change_locks("second", &lock, START).unwrap();

    assert_eq!((here.guesses("first", 0), here.guesses("second", 0)), (0, 0));
    assert_eq!(here.memory.ids().len(), 3);
}

/// On Cluster, a batch that waits for a slow shard can be read after a later one.
#[test]
fn replies_that_are_read_out_of_order_count_no_failure_twice() {
    let guarded = Guarded::with_cap(1);
    let fail_on = |value: String| {
        let stored = Stored { value: value.into(), expires: 0 };
        let reply = Reply { stored, now: START, epoch: Epoch(NonZeroU32::MIN) };
        let call = Call { op: Op::Fail(None), rate: guarded.rate };
        guarded.memory.learn("ana", call, &reply).unwrap().verdict
    };
    let tally =
        |count| format!(r#"{{"tallies":[{{"began":{},"count":{count}}}]}}"#, START.millis());
    assert_eq!([fail_on(tally(1)), fail_on(tally(0))], [Verdict::Allowed; 2]);
}
