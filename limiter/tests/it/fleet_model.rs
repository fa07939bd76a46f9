//! Random costs, refunds and plan changes on two instances, while their links and Redis fail.
//!
//! No point comes back by itself within a run, so what was admitted and not given back is a plain
//! sum, and each mode has a bound on it.

use chaos::{Link, Proxy, Redis, until};
use fastrand::Rng;
use limiter::{Charge, Health, Key, Outage, Quota, Rate, Source};

use crate::support::{INSTANCES, Instance, MODES};

/// The points of the two plans.
const PLANS: [u32; 2] = [20, 40];
const MOST: u32 = PLANS[1];

/// One key of one policy, and the truth about it.
struct Account {
    quotas: [Quota; 2],
    plans: [Rate; 2],
    key: Key,
    open: Vec<(usize, u32, Source, Charge)>,
    /// By instance: the points that were admitted and not given back.
    in_use: [u32; 2],
    /// Of those, the ones that were admitted without Redis.
    without_redis: [u32; 2],
    /// While no fault has touched it, Redis must be exact.
    untouched: bool,
}

impl Account {
    async fn random_call(&mut self, rng: &mut Rng) {
        if rng.u8(..5) < 2 && !self.open.is_empty() {
            let (at, cost, source, charge) = self.open.swap_remove(rng.usize(..self.open.len()));
            let actual = rng.u32(..=cost) * rng.u32(..2);
            charge.settle(actual).await;
            self.in_use[at] -= cost - actual;
            self.without_redis[at] -= if source == Source::Redis { 0 } else { cost - actual };
        } else {
            let (at, plan, cost) = (rng.usize(..2), rng.usize(..2), rng.u32(1..=12));
            let claim = self.quotas[at].claim(&self.key).rate(self.plans[plan]).cost(cost);
            if let Ok(charge) = claim.spend().await {
                let source = charge.decisions().next().unwrap().1.source();
                self.in_use[at] += cost;
                self.without_redis[at] += if source == Source::Redis { 0 } else { cost };
                self.untouched &= source == Source::Redis;
                self.open.push((at, cost, source, charge));
                assert!(!self.untouched || self.total() <= PLANS[plan]);
            }
        }
    }

    fn total(&self) -> u32 {
        self.in_use.iter().sum()
    }

    async fn check(&self, data_was_lost: bool) {
        let (policy, total) = (self.quotas[0].policy(), self.total());
        let story =
            format!("{policy:?}: {:?}, {:?} without Redis", self.in_use, self.without_redis);
        let through_redis = total - self.without_redis.iter().sum::<u32>();
        assert!(data_was_lost || through_redis <= MOST, "{story}");
        let (most_each, most_each_without_redis) = match policy.outage() {
            Outage::Allow => (u32::MAX, u32::MAX),
            Outage::LimitLocally => (MOST, MOST),
            Outage::Share => (MOST, MOST / INSTANCES),
            _ => (u32::MAX, 0),
        };
        assert!(self.in_use.iter().all(|points| *points <= most_each), "{story}");
        assert!(
            self.without_redis.iter().all(|points| *points <= most_each_without_redis),
            "{story}"
        );

        let [(_, seen)] = self.quotas[0].claim(&self.key).rate(self.plans[1]).peek().await[..]
        else {
            unreachable!()
        };
        if seen.source() == Source::Redis && !data_was_lost {
            let counted = MOST - seen.remaining().unwrap();
            assert!(counted >= through_redis, "more came back than was spent: {counted}, {story}");
            // A smooth rate's refund may fall short by what has drained since, here a sliver.
            let rounding = u32::from(policy.rate().burst().is_some());
            assert!(!self.untouched || counted <= total + rounding, "{counted}, {story}");
        }
    }
}

fn accounts(instances: &[Instance; 2]) -> Vec<Account> {
    let fixed = PLANS.map(|points| format!("{points}/{points}d"));
    let smooth = PLANS.map(|points| format!("1/{points}d burst {points}"));
    let period = PLANS.map(|points| format!("{points}/until 2099-01-01T00:00:00Z"));
    let mut accounts = Vec::new();
    for (kind, plans) in [("fixed", fixed), ("smooth", smooth), ("period", period)] {
        for outage in MODES {
            let name = format!("{kind}-{outage}");
            let quotas = instances.each_ref().map(|one| one.quota(&name, &plans[0], outage));
            accounts.extend((0..3).map(|key| Account {
                quotas: quotas.clone(),
                plans: plans.each_ref().map(|plan| plan.parse().unwrap()),
                key: Key::new(key.to_string()),
                open: Vec::new(),
                in_use: [0; 2],
                without_redis: [0; 2],
                untouched: true,
            }));
        }
    }
    accounts
}

#[tokio::test]
async fn no_mix_of_calls_and_faults_passes_a_modes_bound_or_gives_back_more_than_was_spent() {
    let mut rng = Rng::with_seed(chaos::seed());
    let mut redis = Redis::start().await.unwrap();
    let links = [
        Proxy::start(redis.address()).await.unwrap(),
        Proxy::start(redis.address()).await.unwrap(),
    ];
    let instances =
        links.each_ref().map(|link| Instance::on(&format!("redis://{}", link.address())));
    let mut accounts = accounts(&instances);

    for phase in 0..14 {
        let data_was_lost = phase >= 10;
        for _ in 0..300 {
            let index = rng.usize(..accounts.len());
            accounts[index].random_call(&mut rng).await;
            accounts[index].check(data_was_lost).await;
        }

        accounts.iter_mut().for_each(|account| account.untouched = false);
        match phase {
            9 => redis.restart_from_disk().await.unwrap(),
            11 => redis.restart_empty().await.unwrap(),
            _ if phase == 4 => redis.expect_ok(&["SAVE"]).await.unwrap(),
            _ => {}
        }
        for (link, instance) in links.iter().zip(&instances) {
            let is_cut = rng.u8(..5) < 2;
            link.set(if is_cut { Link::Cut } else { Link::Open });
            // Half the time, the calls meet the change before the breaker has.
            if rng.bool() {
                let expected = if is_cut { Health::Down } else { Health::Up };
                until("the breaker follows", async || instance.limiter.health() == expected)
                    .await
                    .unwrap();
            }
        }
    }
}
