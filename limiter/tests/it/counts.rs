//! A metered API on two instances, whose counts must stay true through each fault.

use chaos::{Link, Redis, until};
use limiter::{Charge, Key, Outage, Quota, Rate, Source};

use crate::support::{Instance, Linked, MODES, ana, redis_at, time};

const MONTH: &str = "10000/calendar month";
const ESTIMATE: u32 = 2000;

/// The same 10,000 points as each kind of rate. None comes back by itself within a test.
const RATES: [&str; 3] = [MONTH, "10000/30d", "1/1h burst 10000"];

struct Api {
    redis: Redis,
    a: Linked,
    b: Linked,
}

/// One policy, on instance A and on instance B.
struct Tokens {
    a: Quota,
    b: Quota,
}

impl Api {
    async fn start() -> Self {
        let redis = redis_at("2040-01-15T00:00:00Z").await;
        Self { a: Linked::to(&redis).await, b: Linked::to(&redis).await, redis }
    }

    fn tokens(&self, rate: &str, outage: Outage) -> Tokens {
        let name = format!("{}-{outage}", &rate.replace(['/', ' '], "")[..8]);
        Tokens { a: self.a.quota(&name, rate, outage), b: self.b.quota(&name, rate, outage) }
    }

    fn at_each_rate(&self, outages: &[Outage]) -> Vec<Tokens> {
        let at_rate = |rate| outages.iter().map(move |outage| self.tokens(rate, *outage));
        RATES.into_iter().flat_map(at_rate).collect()
    }

    /// Waits until both instances have written back all that they will, and checks what Redis holds.
    async fn assert_counted(&self, policies: &[Tokens], expected: u32) {
        self.a.is_up_to_date().await;
        self.b.is_up_to_date().await;
        let newcomer = Instance::on(&self.redis.url());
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

/// Leaves a count of 500 in Redis, while A last saw 8,100.
async fn settle_behind_the_back_of_a(policies: &[Tokens]) {
    for Tokens { a, b } in policies {
        let open = estimates(b, 4).await;
        spend(a, ESTIMATE).await.settle(100).await;
        settle(open, 100).await;
    }
}

#[tokio::test]
async fn a_lost_connection_brings_back_no_estimate_that_was_settled() {
    let api = Api::start().await;
    let policies = api.at_each_rate(&[Outage::LimitLocally]);
    settle_behind_the_back_of_a(&policies).await;

    api.redis.cli(&["CLIENT", "KILL", "TYPE", "normal"]).await.unwrap();
    api.assert_counted(&policies, 500).await;
}

#[tokio::test]
async fn a_restart_that_keeps_the_data_brings_back_no_estimate_that_was_settled() {
    let mut api = Api::start().await;
    let policies = api.at_each_rate(&[Outage::LimitLocally]);
    settle_behind_the_back_of_a(&policies).await;

    api.redis.expect_ok(&["SAVE"]).await.unwrap();
    api.a.cut().await;
    api.redis.restart_from_disk().await.unwrap();
    api.a.heal().await;
    api.assert_counted(&policies, 500).await;
}

#[tokio::test]
async fn an_emptied_redis_gets_back_the_newest_count_and_not_the_highest() {
    let mut api = Api::start().await;
    let policies = [MONTH, "10000/30d"].map(|rate| api.tokens(rate, Outage::LimitLocally));
    settle_behind_the_back_of_a(&policies).await;

    api.a.cut().await;
    api.b.cut().await;
    api.redis.restart_empty().await.unwrap();
    api.b.heal().await;
    api.a.heal().await;
    api.assert_counted(&policies, 500).await;
}

#[tokio::test]
async fn an_outage_of_one_instance_loses_no_refund_of_another() {
    let api = Api::start().await;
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

#[tokio::test]
async fn a_settlement_that_is_made_while_cut_off_is_kept_in_every_mode() {
    for actual in [100, 2500] {
        let api = Api::start().await;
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

#[tokio::test]
async fn what_an_instance_spends_while_cut_off_is_added_to_what_the_others_spend() {
    let api = Api::start().await;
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

#[tokio::test]
async fn two_instances_add_what_they_spent_to_the_count_that_redis_lost() {
    let mut api = Api::start().await;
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
    api.redis.restart_empty().await.unwrap();
    tokio::join!(api.a.heal(), api.b.heal());
    api.assert_counted(&policies, 4500).await;
}

#[tokio::test]
async fn an_estimate_from_an_outage_can_be_settled_after_it() {
    let api = Api::start().await;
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

#[tokio::test]
async fn a_settlement_in_an_outage_frees_the_share_of_its_instance() {
    let api = Api::start().await;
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

#[tokio::test]
async fn a_settlement_counts_once_whether_the_call_or_its_reply_is_lost() {
    let api = Api::start().await;
    let policies = api.at_each_rate(&[Outage::Allow]);
    let mut expected = 0;
    for (actual, call) in [(100, "refund"), (2500, "add")] {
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

#[tokio::test]
async fn a_write_back_whose_reply_is_lost_again_and_again_counts_once() {
    let api = Api::start().await;
    let policies = [api.tokens(MONTH, Outage::LimitLocally)];
    let Tokens { a, b } = &policies[0];
    spend(a, 1000).await;
    api.a.cut().await;
    spend(a, 1500).await;

    api.a.link.set(Link::CutAfter("add\0"));
    until("it has arrived", async || used(b).await > 1000).await.unwrap();
    let connections = api.a.link.accepted();
    until("it was resent", async || api.a.link.accepted() >= connections + 3).await.unwrap();
    api.a.heal().await;
    api.assert_counted(&policies, 2500).await;
}

#[tokio::test]
async fn a_spend_whose_reply_is_lost_is_not_added_again() {
    let api = Api::start().await;
    let policies = [api.tokens(MONTH, Outage::LimitLocally)];
    let a = &policies[0].a;
    spend(a, 1000).await;

    api.a.link.set(Link::CutAfter("spend"));
    let charge = spend(a, 500).await;
    assert_eq!(charge.decisions().next().unwrap().1.source(), Source::Local);
    api.a.heal().await;
    api.assert_counted(&policies, 1500).await;
}

#[tokio::test]
async fn a_call_that_allow_let_through_stays_uncounted_when_it_is_settled() {
    let api = Api::start().await;
    let policies = [api.tokens(MONTH, Outage::Allow)];
    api.a.cut().await;
    let charge = spend(&policies[0].a, ESTIMATE).await;
    api.a.heal().await;
    charge.settle(2500).await;
    api.assert_counted(&policies, 0).await;
}

#[tokio::test]
async fn what_was_spent_in_an_outage_last_month_is_not_added_to_this_one() {
    let api = Api::start().await;
    let policies = [MONTH, "10000/10d"].map(|rate| api.tokens(rate, Outage::LimitLocally));
    api.a.cut().await;
    for Tokens { a, .. } in &policies {
        spend(a, 1500).await;
    }

    api.redis.set_clock(time("2040-02-01T00:00:00Z")).unwrap();
    for Tokens { b, .. } in &policies {
        assert_eq!(used(b).await, 0);
        spend(b, 70).await;
    }
    api.a.heal().await;
    api.assert_counted(&policies, 70).await;
}

#[tokio::test]
async fn a_count_follows_its_customer_to_a_plan_in_another_zone_and_ends_with_that_month() {
    let [utc, tokyo, sao_paulo] = ["", " Asia/Tokyo", " America/Sao_Paulo"]
        .map(|zone| format!("90000/calendar month{zone}").parse::<Rate>().unwrap());
    for (old, first_call, new, new_month) in [
        (utc, "2040-01-20T00:00:00Z", tokyo, "2040-01-31T15:00:00Z"),
        (tokyo, "2039-12-31T15:01:00Z", utc, "2040-02-01T00:00:00Z"),
        (utc, "2040-01-01T00:01:00Z", sao_paulo, "2040-02-01T03:00:00Z"),
    ] {
        let redis = redis_at(first_call).await;
        let quota = Instance::on(&redis.url()).quota("tokens", MONTH, Outage::LimitLocally);
        let used_after = async |rate, cost| {
            let charge = quota.claim(&ana()).rate(rate).cost(cost).spend().await.unwrap();
            charge.decisions().next().unwrap().1.used().unwrap()
        };
        assert_eq!(used_after(old, 6000).await, 6000);

        redis.set_clock(time("2040-01-25T00:00:00Z")).unwrap();
        assert_eq!(used_after(new, 5).await, 6005, "from {old} to {new}");
        assert_eq!(used_after(old, 5).await, 6010, "back from {new} to {old}");

        redis.set_clock(time(new_month)).unwrap();
        assert_eq!(used_after(new, 5).await, 5, "from {old} to {new}");
    }
}

#[tokio::test]
async fn a_count_outlasts_a_change_of_the_outage_mode() {
    let redis = Redis::start().await.unwrap();
    let deployed_with = |outage| Instance::on(&redis.url()).quota("tokens", "10000/30d", outage);
    spend(&deployed_with(Outage::LimitLocally), 7000).await;
    for (outage, expected) in MODES.into_iter().zip(7001..) {
        assert_eq!(deployed_with(outage).consume(&ana()).await.used(), Some(expected));
    }
}

#[tokio::test]
async fn an_unlock_during_a_stream_cancels_the_whole_of_it() {
    let api = Api::start().await;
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

#[tokio::test]
async fn consuming_keeps_no_place_of_work_in_flight() {
    let redis = Redis::start().await.unwrap();
    for instance in [Instance::in_memory(), Instance::on(&redis.url())] {
        let jobs = instance.quota("jobs", "1 in flight", Outage::LimitLocally);
        for _ in 0..3 {
            assert!(jobs.consume(&ana()).await.is_allowed());
        }
        let _running = jobs.claim(&ana()).spend().await.unwrap();
        assert!(!jobs.consume(&ana()).await.is_allowed());
    }
}

#[tokio::test]
async fn the_failures_of_an_outage_are_added_up_and_the_next_one_locks() {
    let Api { redis: _redis, a, b } = Api::start().await;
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
    let api = Api::start().await;
    let policies = [api.tokens(MONTH, Outage::LimitLocally)];
    let Tokens { a, b } = &policies[0];
    spend(a, 1000).await;
    assert_eq!(used(b).await, 1000);

    // Until the breaker opens, each call reads the key for a write-back, and then fails to write it.
    api.redis.expect_ok(&["ACL", "SETUSER", "default", "-set"]).await.unwrap();
    for _ in 0..100 {
        spend(a, 2).await;
    }
    api.redis.expect_ok(&["ACL", "SETUSER", "default", "+set"]).await.unwrap();
    api.assert_counted(&policies, 1200).await;
}

#[tokio::test]
async fn a_lock_that_starts_in_an_outage_is_written_back_by_itself() {
    let Api { redis: _redis, a, b } = Api::start().await;
    a.fail(&ana(), 9).await;
    a.cut().await;
    assert!(a.logins.add_failure(&ana()).await.lock().is_some());
    a.heal().await;
    assert!(b.locked_for(&ana()).await.is_some());
}
