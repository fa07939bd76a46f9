//! How a copy follows the store, and the quick way to spend on one.

use std::sync::Arc;

use super::{
    START, after,
    walk::{Usage, Walk, later},
};
use crate::{
    Outage, Policy, Rate, Source, Store,
    memory::{Copies, Setup},
    report::{Registration, Reporter},
    rules::{Call, Millis, Op, Record, Window},
    store::Reply,
};

struct Copy {
    copies: Copies,
    rate: Rate,
}

impl Copy {
    fn new() -> Self {
        let rate = "10/15m".parse().unwrap();
        let rules = super::rules(rate, None);
        let setup = Setup {
            rules,
            capacity: 1,
            has_a_store: true,
            outage: Outage::LimitLocally,
            shared_by: None,
        };
        let reporter = Arc::new(Reporter::new("test".into(), None));
        let policy = Policy::new("links", rate, Outage::LimitLocally);
        Self {
            copies: Copies::new(setup, Registration::new(&reporter, &policy, Store::Redis)),
            rate,
        }
    }

    /// Takes the reply to a spend that found these totals, and returns the count that the caller is told.
    fn spend_on(&self, spent: u64, refunded: u64, elapsed: Millis) -> u32 {
        let mut found = Record::default();
        let began = START.millis();
        found.counts.windows.0.push(Window { began, ends: began + 900_000, spent, refunded });
        let reply = Reply { found, now: after(START, elapsed), source: Source::Redis };
        self.copies.apply_reply("ana", &Call::new(Op::Spend(1), self.rate), reply).used
    }
}

/// On Cluster, a batch that waits for a slow shard can be read after a later one.
#[test]
fn a_reply_that_is_read_late_is_no_loss_of_data() {
    let copy = Copy::new();
    assert_eq!([copy.spend_on(5, 0, 2), copy.spend_on(4, 0, 1)], [6, 5]);
    assert!(!copy.copies.needs_a_write_back("ana"));
}

#[test]
fn a_count_that_a_refund_has_lowered_is_no_loss_of_data() {
    let copy = Copy::new();
    assert_eq!([copy.spend_on(5, 0, 1), copy.spend_on(6, 4, 2)], [6, 3]);
    assert!(!copy.copies.needs_a_write_back("ana"));
}

#[test]
fn a_later_reply_with_a_lower_total_is_answered_from_the_copy_and_written_back() {
    for (spent, refunded) in [(2, 1), (6, 0)] {
        let copy = Copy::new();
        assert_eq!([copy.spend_on(5, 1, 1), copy.spend_on(spent, refunded, 2)], [5, 6]);
        assert_eq!(Vec::from_iter(copy.copies.take_the_backlog()), ["ana"]);
    }
}

#[test]
fn the_quick_way_to_spend_gives_what_the_rule_does() {
    let mut rng = fastrand::Rng::with_seed(chaos::seed());
    let mut quick_spends = 0;
    for usage in [Usage::Windows, Usage::Everything].repeat(300) {
        let (mut walk, mut now) = (Walk::new(usage, &mut rng), START);
        for _ in 0..50 {
            now = later(&mut rng, now);
            let mut by_the_rule = Record::default();
            by_the_rule.counts.windows.0.extend(walk.record.counts.windows.0.first().copied());
            let Some(call) = walk.step(&mut rng, now) else { continue };
            let Some(mut window) = by_the_rule.counts.windows.0.first().copied() else { continue };
            if let Some(answer) = window.try_to_spend(&call, &walk.rules, now) {
                assert_eq!(answer, by_the_rule.apply(&call, &walk.rules, now));
                assert_eq!(by_the_rule.counts.windows.0[..], [window]);
                quick_spends += 1;
            }
        }
    }
    assert!((500..15_000).contains(&quick_spends), "{quick_spends} of 30,000");
}
