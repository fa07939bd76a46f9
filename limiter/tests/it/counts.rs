//! A metered API on two instances, whose counts must stay true through each fault.

use chaos::{Link, until};
use limiter::{Charge, Key, Outage, Quota, Rate, Source};

use crate::{
    stores::{Kind, TestStore},
    support::{Instance, Linked, MODES, ana},
};

on_every_store!(
    a_count_outlasts_a_change_of_the_outage_mode,
    consuming_keeps_no_place_of_work_in_flight,
);

on_every_server!(
    an_emptied_store_gets_back_the_newest_count_and_not_the_highest,
    an_outage_of_one_instance_loses_no_refund_of_another,
    a_settlement_that_is_made_while_cut_off_is_kept_in_every_mode,
    what_an_instance_spends_while_cut_off_is_added_to_what_the_others_spend,
    two_instances_add_what_they_spent_to_the_count_that_the_store_lost,
    an_estimate_from_an_outage_can_be_settled_after_it,
    a_settlement_in_an_outage_frees_the_share_of_its_instance,
    a_settlement_counts_once_whether_the_call_or_its_reply_is_lost,
    a_write_back_whose_reply_is_lost_again_and_again_counts_once,
    a_spend_whose_reply_is_lost_is_not_added_again,
    a_call_that_allow_let_through_stays_uncounted_when_it_is_settled,
    what_was_spent_in_an_outage_last_month_is_not_added_to_this_one,
    a_count_follows_its_customer_to_a_plan_in_another_zone_and_ends_with_that_month,
    an_unlock_during_a_stream_cancels_the_whole_of_it,
    the_failures_of_an_outage_are_added_up_and_the_next_one_locks,
    a_lock_that_starts_in_an_outage_is_written_back_by_itself,
);

const MONTH: &str = "10000/calendar month";
const ESTIMATE: u32 = 2000;

/// The same 10,000 points as each kind of rate. None comes back by itself within a test.
const RATES: [&str; 3] = [MONTH, "10000/30d", "1/1h burst 10000"];

struct Api {
    store: TestStore,
    a: Linked,
    b: Linked,
}

/// One policy, on instance A and on instance B.
struct Tokens {
    a: Quota,
    b: Quota,
}

impl Api {
    async fn start(kind: Kind) -> Self {
        let store = TestStore::at(kind, "2040-01-15T00:00:00Z").await;
        Self { a: Linked::to(&store).await, b: Linked::to(&store).await, store }
    }

    fn tokens(&self, rate: &str, outage: Outage) -> Tokens {
        let name = format!("{}-{outage}", &rate.replace(['/', ' '], "")[..8]);
        Tokens { a: self.a.quota(&name, rate, outage), b: self.b.quota(&name, rate, outage) }
    }

    fn at_each_rate(&self, outages: &[Outage]) -> Vec<Tokens> {
        let at_rate = |rate| outages.iter().map(move |outage| self.tokens(rate, *outage));
        RATES.into_iter().flat_map(at_rate).collect()
    }

    /// Waits until both instances have written back all that they will, and checks what the store holds.
    async fn assert_counted(&self, policies: &[Tokens], expected: u32) {
        self.a.is_up_to_date().await;
        self.b.is_up_to_date().await;
        let newcomer = self.store.instance();
        for Tokens { a, .. } in policies {
            let quota = newcomer.limiter.quota(a.policy().clone()).unwrap();
            assert_eq!(used(&quota).await, expected, "{:?}", a.policy());
        }
    }
}

async fn spend(quota: &Quota, cost: u32) -> Charge {
    quota.claim(&ana()).cost(cost).spend().await.unwrap()
}

async fn estimates(quota: &Quota, count: usize) -> Vec<Charge> {
    let mut charges = Vec::new();
    for _ in 0..count {
        charges.push(spend(quota, ESTIMATE).await);
    }
    charges
}

async fn settle(charges: Vec<Charge>, actual: u32) {
    for charge in charges {
        charge.settle(actual).await;
    }
}

async fn used(quota: &Quota) -> u32 {
    quota.show(&ana()).await.unwrap().used().unwrap()
}

/// Leaves a count of 500 in the store, while A last saw 8,100.
async fn settle_behind_the_back_of_a(policies: &[Tokens]) {
    for Tokens { a, b } in policies {
        let open = estimates(b, 4).await;
        spend(a, ESTIMATE).await.settle(100).await;
        settle(open, 100).await;
    }
}

#[tokio::test]
async fn a_lost_connection_brings_back_no_estimate_that_was_settled() {
    let mut api = Api::start(Kind::Redis).await;
    let policies = api.at_each_rate(&[Outage::LimitLocally]);
    settle_behind_the_back_of_a(&policies).await;

    api.store.redis().cli(&["CLIENT", "KILL", "TYPE", "normal"]).await.unwrap();
    api.assert_counted(&policies, 500).await;
}

#[tokio::test]
async fn a_restart_that_keeps_the_data_brings_back_no_estimate_that_was_settled() {
    let mut api = Api::start(Kind::Redis).await;
    let policies = api.at_each_rate(&[Outage::LimitLocally]);
    settle_behind_the_back_of_a(&policies).await;

    api.store.redis().expect_ok(&["SAVE"]).await.unwrap();
    api.a.cut().await;
    api.store.redis().restart_from_disk().await.unwrap();
    api.a.heal().await;
    api.assert_counted(&policies, 500).await;
}

async fn an_emptied_store_gets_back_the_newest_count_and_not_the_highest(kind: Kind) {
    let mut api = Api::start(kind).await;
    let policies = [MONTH, "10000/30d"].map(|rate| api.tokens(rate, Outage::LimitLocally));
    settle_behind_the_back_of_a(&policies).await;

    api.a.cut().await;
    api.b.cut().await;
    api.store.bring_back_empty().await;
    api.b.heal().await;
    api.a.heal().await;
    api.assert_counted(&policies, 500).await;
}

async fn an_outage_of_one_instance_loses_no_refund_of_another(kind: Kind) {
    let api = Api::start(kind).await;
    let policies = api.at_each_rate(&[Outage::LimitLocally]);
    let mut open = Vec::new();
    for Tokens { a, b } in &policies {
        spend(a, 100).await;
        open.extend(estimates(b, 3).await);
    }

    api.a.cut().await;
    api.a.heal().await;
    settle(open, 100).await;
    api.assert_counted(&policies, 400).await;
}

async fn a_settlement_that_is_made_while_cut_off_is_kept_in_every_mode(kind: Kind) {
    for actual in [100, 2500] {
        let api = Api::start(kind).await;
        let policies = api.at_each_rate(&MODES);
        let mut open = Vec::new();
        for Tokens { a, .. } in &policies {
            open.extend(estimates(a, 2).await);
        }

        api.a.cut().await;
        settle(open, actual).await;
        api.a.heal().await;
        api.assert_counted(&policies, 2 * actual).await;
    }
}

async fn what_an_instance_spends_while_cut_off_is_added_to_what_the_others_spend(kind: Kind) {
    let api = Api::start(kind).await;
    let policies = api.at_each_rate(&[Outage::LimitLocally, Outage::Share]);
    for Tokens { a, .. } in &policies {
        spend(a, 1000).await;
    }

    api.a.cut().await;
    for Tokens { a, b } in &policies {
        spend(a, 1500).await;
        spend(b, 2000).await;
    }
    api.a.heal().await;
    api.assert_counted(&policies, 4500).await;
}

async fn two_instances_add_what_they_spent_to_the_count_that_the_store_lost(kind: Kind) {
    let mut api = Api::start(kind).await;
    let policies = [MONTH, "10000/30d"].map(|rate| api.tokens(rate, Outage::LimitLocally));
    for Tokens { a, b } in &policies {
        spend(a, 1000).await;
        assert_eq!(used(b).await, 1000);
    }

    api.a.cut().await;
    api.b.cut().await;
    for Tokens { a, b } in &policies {
        spend(a, 1500).await;
        spend(b, 2000).await;
    }
    api.store.bring_back_empty().await;
    tokio::join!(api.a.heal(), api.b.heal());
    api.assert_counted(&policies, 4500).await;
}

async fn an_estimate_from_an_outage_can_be_settled_after_it(kind: Kind) {
    let api = Api::start(kind).await;
    let policies = api.at_each_rate(&[Outage::LimitLocally, Outage::Share]);
    let mut open = Vec::new();
    api.a.cut().await;
    for Tokens { a, b } in &policies {
        open.extend(estimates(a, 2).await);
        spend(b, 300).await;
    }

    api.a.heal().await;
    settle(open, 100).await;
    api.assert_counted(&policies, 500).await;
}

async fn a_settlement_in_an_outage_frees_the_share_of_its_instance(kind: Kind) {
    let api = Api::start(kind).await;
    let policies = api.at_each_rate(&[Outage::Share]);
    api.a.cut().await;
    for Tokens { a, .. } in &policies {
        settle(estimates(a, 2).await, 10).await;
        spend(a, 4980).await;
        assert!(!a.consume(&ana()).await.is_allowed(), "{:?}", a.policy());
    }
    api.a.heal().await;
    api.assert_counted(&policies, 5000).await;
}

async fn a_settlement_counts_once_whether_the_call_or_its_reply_is_lost(kind: Kind) {
    let api = Api::start(kind).await;
    let policies = api.at_each_rate(&[Outage::Allow]);
    let mut expected = 0;
    for (actual, call) in [(100, "refund"), (2500, "add")] {
        let call = api.store.text_of(call);
        for fault in [Link::CutAt(call), Link::CutAfter(call)] {
            for Tokens { a, .. } in &policies {
                let charge = spend(a, ESTIMATE).await;
                api.a.link.set(fault);
                charge.settle(actual).await;
                api.a.heal().await;
            }
            expected += actual;
            api.assert_counted(&policies, expected).await;
        }
    }
}

async fn a_write_back_whose_reply_is_lost_again_and_again_counts_once(kind: Kind) {
    let api = Api::start(kind).await;
    let policies = [api.tokens(MONTH, Outage::LimitLocally)];
    let Tokens { a, b } = &policies[0];
    spend(a, 1000).await;
    api.a.cut().await;
    spend(a, 1500).await;

    api.a.link.set(Link::CutAfter(api.store.text_of("add\0")));
    until("it has arrived", async || used(b).await > 1000).await.unwrap();
    // The database finds the call among those that it has applied, and so sends no second write to cut.
    if kind == Kind::Redis {
        let connections = api.a.link.accepted();
        until("it was resent", async || api.a.link.accepted() >= connections + 3).await.unwrap();
    }
    api.a.heal().await;
    api.assert_counted(&policies, 2500).await;
}

async fn a_spend_whose_reply_is_lost_is_not_added_again(kind: Kind) {
    let api = Api::start(kind).await;
    let policies = [api.tokens(MONTH, Outage::LimitLocally)];
    let a = &policies[0].a;
    spend(a, 1000).await;

    api.a.link.set(Link::CutAfter(api.store.text_of("spend")));
    let charge = spend(a, 500).await;
    assert_eq!(charge.decisions().next().unwrap().1.source(), Source::Local);
    api.a.heal().await;
    api.assert_counted(&policies, 1500).await;
}

async fn a_call_that_allow_let_through_stays_uncounted_when_it_is_settled(kind: Kind) {
    let api = Api::start(kind).await;
    let policies = [api.tokens(MONTH, Outage::Allow)];
    api.a.cut().await;
    let charge = spend(&policies[0].a, ESTIMATE).await;
    api.a.heal().await;
    charge.settle(2500).await;
    api.assert_counted(&policies, 0).await;
}

async fn what_was_spent_in_an_outage_last_month_is_not_added_to_this_one(kind: Kind) {
    let api = Api::start(kind).await;
    let policies = [MONTH, "10000/10d"].map(|rate| api.tokens(rate, Outage::LimitLocally));
    api.a.cut().await;
    for Tokens { a, .. } in &policies {
        spend(a, 1500).await;
    }

    api.store.set_clock("2040-02-01T00:00:00Z").await;
    for Tokens { b, .. } in &policies {
        assert_eq!(used(b).await, 0);
        spend(b, 70).await;
    }
    api.a.heal().await;
    api.assert_counted(&policies, 70).await;
}

async fn a_count_follows_its_customer_to_a_plan_in_another_zone_and_ends_with_that_month(
    kind: Kind,
) {
    let [utc, tokyo, sao_paulo] = ["", " Asia/Tokyo", " America/Sao_Paulo"]
        .map(|zone| format!("90000/calendar month{zone}").parse::<Rate>().unwrap());
    for (old, first_call, new, new_month) in [
        (utc, "2040-01-20T00:00:00Z", tokyo, "2040-01-31T15:00:00Z"),
        (tokyo, "2039-12-31T15:01:00Z", utc, "2040-02-01T00:00:00Z"),
        (utc, "2040-01-01T00:01:00Z", sao_paulo, "2040-02-01T03:00:00Z"),
    ] {
        let store = TestStore::at(kind, first_call).await;
        let quota = store.instance().quota("tokens", MONTH, Outage::LimitLocally);
        let used_after = async |rate, cost| {
            let charge = quota.claim(&ana()).rate(rate).cost(cost).spend().await.unwrap();
            charge.decisions().next().unwrap().1.used().unwrap()
        };
        assert_eq!(used_after(old, 6000).await, 6000);

        store.set_clock("2040-01-25T00:00:00Z").await;
        assert_eq!(used_after(new, 5).await, 6005, "from {old} to {new}");
        assert_eq!(used_after(old, 5).await, 6010, "back from {new} to {old}");

        store.set_clock(new_month).await;
        assert_eq!(used_after(new, 5).await, 5, "from {old} to {new}");
    }
}

async fn a_count_outlasts_a_change_of_the_outage_mode(kind: Kind) {
    let store = TestStore::start(kind).await;
    let deployed_with = |outage| store.instance().quota("tokens", "10000/30d", outage);
    spend(&deployed_with(Outage::LimitLocally), 7000).await;
    for (outage, expected) in MODES.into_iter().zip(7001..) {
        assert_eq!(deployed_with(outage).consume(&ana()).await.used(), Some(expected));
    }
}

async fn an_unlock_during_a_stream_cancels_the_whole_of_it(kind: Kind) {
    let api = Api::start(kind).await;
    let policies = api.at_each_rate(&[Outage::LimitLocally]);
    for is_cut_off in [false, true] {
        let mut open = Vec::new();
        for Tokens { a, b } in &policies {
            open.push(spend(a, ESTIMATE).await);
            b.unlock(&ana()).await.unwrap();
        }
        if is_cut_off {
            api.a.cut().await;
        }
        settle(open, 2500).await;
        api.a.heal().await;
        api.assert_counted(&policies, 0).await;
    }
}

async fn consuming_keeps_no_place_of_work_in_flight(kind: Kind) {
    let store = TestStore::start(kind).await;
    for instance in [Instance::in_memory(), store.instance()] {
        let jobs = instance.quota("jobs", "1 in flight", Outage::LimitLocally);
        for _ in 0..3 {
            assert!(jobs.consume(&ana()).await.is_allowed());
        }
        let _running = jobs.claim(&ana()).spend().await.unwrap();
        assert!(!jobs.consume(&ana()).await.is_allowed());
    }
}

async fn the_failures_of_an_outage_are_added_up_and_the_next_one_locks(kind: Kind) {
    let Api { store: _store, a, b } = Api::start(kind).await;
    let [few, many] = ["few", "many"].map(Key::new);
    a.fail(&few, 1).await;
    a.cut().await;
    for instance in [&a, &b] {
        instance.fail(&few, 3).await;
        instance.fail(&many, 6).await;
    }

    a.heal().await;
    assert_eq!((b.guesses(&few).await, b.guesses(&many).await), (3, 1));
}

#[tokio::test]
async fn spends_add_up_while_redis_can_be_read_but_refuses_their_write_back() {
    let mut api = Api::start(Kind::Redis).await;
    let policies = [api.tokens(MONTH, Outage::LimitLocally)];
    let Tokens { a, b } = &policies[0];
    spend(a, 1000).await;
    assert_eq!(used(b).await, 1000);

    // Until the breaker opens, each call reads the key for a write-back, and then fails to write it.
    api.store.redis().expect_ok(&["ACL", "SETUSER", "default", "-set"]).await.unwrap();
    for _ in 0..100 {
        spend(a, 2).await;
    }
    api.store.redis().expect_ok(&["ACL", "SETUSER", "default", "+set"]).await.unwrap();
    api.assert_counted(&policies, 1200).await;
}

async fn a_lock_that_starts_in_an_outage_is_written_back_by_itself(kind: Kind) {
    let Api { store: _store, a, b } = Api::start(kind).await;
    a.fail(&ana(), 9).await;
    a.cut().await;
    assert!(a.logins.add_failure(&ana()).await.lock().is_some());
    a.heal().await;
    assert!(b.locked_for(&ana()).await.is_some());
}
