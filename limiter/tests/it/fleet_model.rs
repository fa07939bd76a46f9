//! Random estimates, settlements and failures on three instances, while their links are cut and healed.
//!
//! The test keeps a ledger of its own. No point comes back by itself within a run, so the true count
//! of a key is a plain sum. Each answer and each count is checked against it, from above and below.

use chaos::Link;
use fastrand::Rng;
use futures_util::future::join_all;
use limiter::{Attempt, Charge, Guard, Key, Outage, Policy, Quota, Rate, Source};

use crate::{
    stores::{Kind, TestStore},
    support::{INSTANCES, Instance, Linked, MODES, is_exact},
};

on_every_server!(
    while_the_store_keeps_its_data_every_answer_and_every_count_is_true,
    each_settlement_counts_once_when_the_links_break_under_it,
);

const FLEET: usize = 3;

/// The points of the two plans, and of a third at which counts are read. A smooth rate shows no more than
/// its burst of what was spent at other rates.
const PLANS: [u32; 3] = [150, 300, 3000];

/// Too many for a run to reach, so that no lock clears a count.
const FAILURES: u32 = 10_000;

/// One key of one quota, and the truth about it.
struct Account {
    quotas: Vec<Quota>,
    plans: [Rate; 3],
    key: Key,
    open: Vec<Estimate>,
    /// What the store must hold now.
    in_the_store: i64,
    /// By instance: what the store must get when that instance is back.
    unsent: [i64; FLEET],
    /// By instance: the count that it must go by in an outage.
    known: [i64; FLEET],
    /// By instance: what it has counted without the store, which `Share` limits.
    share: [i64; FLEET],
}

struct Estimate {
    instance: usize,
    cost: u32,
    source: Source,
    charge: Charge,
}

impl Account {
    fn outage(&self) -> Outage {
        self.quotas[0].policy().outage()
    }

    /// A smooth rate's refund leaves out what has drained since the spend. That is a sliver of a point
    /// here, which rounds up to one.
    fn rounding(&self) -> u32 {
        self.plans[0].burst().is_some().into()
    }

    /// Whether so many points fit on that instance, by the ledger.
    fn fit(&self, points: u32, plan: usize, instance: usize, is_cut: bool) -> bool {
        let fit = |count: i64, limit: u32| count + i64::from(points) <= limit.into();
        match self.outage() {
            _ if !is_cut => fit(self.in_the_store, PLANS[plan]),
            Outage::Allow => true,
            Outage::LimitLocally => fit(self.known[instance], PLANS[plan]),
            Outage::Share => {
                fit(self.known[instance], PLANS[plan])
                    && fit(self.share[instance], PLANS[plan] / INSTANCES)
            }
            _ => false,
        }
    }

    async fn spend(&mut self, rng: &mut Rng, is_cut: [bool; FLEET]) {
        let (instance, plan, cost) = (rng.usize(..FLEET), rng.usize(..2), rng.u32(1..=40));
        let may_pass = self.fit(cost, plan, instance, is_cut[instance]);
        let must_pass = self.fit(cost + self.rounding(), plan, instance, is_cut[instance]);

        let claim = self.quotas[instance].claim(&self.key).rate(self.plans[plan]).cost(cost);
        match claim.spend().await {
            Ok(charge) => {
                assert!(may_pass, "{cost} passed on {instance}: {self}");
                let source = charge.decisions().next().unwrap().1.source();
                if source != Source::Unmetered {
                    self.count(instance, cost.into(), is_cut[instance]);
                }
                if source == Source::Local {
                    self.share[instance] += i64::from(cost);
                }
                self.open.push(Estimate { instance, cost, source, charge });
            }
            Err(refusal) => match refusal.decisions().next().unwrap().1.source() {
                // A refusal is repeated for up to a second, even if there is room again.
                Source::Cache => {}
                source => {
                    assert!(!must_pass, "{cost} was refused on {instance}: {self}");
                    if is_exact(source) {
                        self.known[instance] = self.in_the_store;
                    }
                }
            },
        }
    }

    async fn settle(&mut self, rng: &mut Rng, is_cut: [bool; FLEET]) {
        let Estimate { instance, cost, source, charge } =
            self.open.swap_remove(rng.usize(..self.open.len()));
        let actual = [0, rng.u32(..=cost), rng.u32(..=cost), cost + rng.u32(..10)][rng.usize(..4)];
        charge.settle(actual).await;

        let change = i64::from(actual) - i64::from(cost);
        if source != Source::Unmetered && change != 0 {
            self.count(instance, change, is_cut[instance]);
            let is_of_the_share =
                if change > 0 { is_cut[instance] } else { source == Source::Local };
            if is_of_the_share {
                self.share[instance] += change;
            }
        }
    }

    fn count(&mut self, instance: usize, change: i64, is_cut: bool) {
        if is_cut {
            self.unsent[instance] += change;
            self.known[instance] += change;
        } else {
            self.in_the_store += change;
            self.known[instance] = self.in_the_store;
        }
    }

    /// Reads the count through `instance`, which is connected and has written everything back.
    async fn check(&mut self, instance: usize) {
        let claim = self.quotas[instance].claim(&self.key).rate(self.plans[2]);
        let used = claim.show().await.unwrap()[0].1.used().unwrap();
        let truth = self.in_the_store..=self.in_the_store + i64::from(self.rounding());
        assert!(truth.contains(&used.into()), "{used} used: {self}");
        self.known[instance] = self.in_the_store;
    }
}

impl std::fmt::Display for Account {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { key, in_the_store, unsent, known, share, .. } = self;
        let policy = self.quotas[0].policy().name();
        write!(
            f,
            "{policy} {key}: {in_the_store}, unsent {unsent:?}, known {known:?}, share {share:?}"
        )
    }
}

fn accounts(fleet: &[Linked]) -> Vec<Account> {
    let fixed = PLANS.map(|points| format!("{points}/{points}d"));
    let smooth = PLANS.map(|points| format!("1/1d burst {points}"));
    let period = PLANS.map(|points| format!("{points}/until 2099-01-01T00:00:00Z"));
    let mut accounts = Vec::new();
    for (kind, plans) in [("fixed", fixed), ("smooth", smooth), ("period", period)] {
        for outage in MODES {
            let name = format!("{kind}-{outage}");
            let quotas: Vec<_> =
                fleet.iter().map(|one| one.quota(&name, &plans[0], outage)).collect();
            accounts.extend((0..3).map(|key| Account {
                quotas: quotas.clone(),
                plans: plans.each_ref().map(|plan| plan.parse().unwrap()),
                key: Key::new(key.to_string()),
                open: Vec::new(),
                in_the_store: 0,
                unsent: [0; FLEET],
                known: [0; FLEET],
                share: [0; FLEET],
            }));
        }
    }
    accounts
}

/// One key of one guard, and the truth about it.
struct Guesser {
    guards: Vec<Guard>,
    open: Vec<Attempt>,
    failures: u32,
}

impl Guesser {
    fn new(fleet: &[Linked], outage: Outage) -> Self {
        let rate = format!("{FAILURES}/1d").parse().unwrap();
        let policy = Policy::new(&format!("guard-{outage}"), rate, outage);
        let guard = |one: &Instance| one.limiter.guard(policy.clone(), "1h".parse().unwrap());
        let guards = fleet.iter().map(|one| guard(one).unwrap()).collect();
        Self { guards, open: Vec::new(), failures: 0 }
    }

    async fn step(&mut self, rng: &mut Rng, is_cut: [bool; FLEET]) {
        if rng.bool() || self.open.is_empty() {
            let instance = rng.usize(..FLEET);
            let guard = &self.guards[instance];
            let attempt = guard.attempt(&Key::new("guesser")).await;
            let must_be_refused = is_cut[instance] && guard.policy().outage() == Outage::Refuse;
            assert_eq!(attempt.is_err(), must_be_refused);
            return self.open.extend(attempt);
        }
        let attempt = self.open.swap_remove(rng.usize(..self.open.len()));
        if rng.u8(..4) == 0 {
            return attempt.release().await;
        }
        self.failures += u32::from(attempt.source() != Source::Unmetered);
        attempt.fail().await;
    }

    /// Every instance must be connected.
    async fn check(&self) {
        let standing = self.guards[0].show(&Key::new("guesser")).await.unwrap();
        let counted = FAILURES - standing.remaining().unwrap();
        assert_eq!(counted, self.failures, "{:?}", self.guards[0].policy());
    }
}

async fn while_the_store_keeps_its_data_every_answer_and_every_count_is_true(kind: Kind) {
    let mut rng = Rng::with_seed(chaos::seed());
    let mut store = TestStore::start(kind).await;
    let fleet = join_all((0..FLEET).map(|_| Linked::to(&store))).await;
    let mut accounts = accounts(&fleet);
    let mut guessers = MODES.map(|outage| Guesser::new(&fleet, outage));

    for phase in 1..=12 {
        let mut is_cut = [(); FLEET].map(|()| rng.bool());
        if phase % 4 == 0 {
            is_cut = [false; FLEET];
        } else if phase == 6 {
            // A restart that keeps the data must change nothing.
            is_cut = [true; FLEET];
        }
        join_all(fleet.iter().zip(is_cut).map(async |(instance, is_cut)| match is_cut {
            true => instance.cut().await,
            false => instance.heal().await,
        }))
        .await;
        if let (6, TestStore::Redis(redis)) = (phase, &mut store) {
            redis.expect_ok(&["SAVE"]).await.unwrap();
            redis.restart_from_disk().await.unwrap();
        }

        let connected = || (0..FLEET).filter(|instance| !is_cut[*instance]);
        for account in &mut accounts {
            for instance in connected() {
                account.in_the_store += std::mem::take(&mut account.unsent[instance]);
            }
            for instance in connected() {
                account.check(instance).await;
            }
        }
        if connected().count() == FLEET {
            join_all(guessers.iter().map(Guesser::check)).await;
        }

        for _ in 0..400 {
            let index = rng.usize(..accounts.len());
            let account = &mut accounts[index];
            match rng.u8(..10) {
                0 => guessers[rng.usize(..MODES.len())].step(&mut rng, is_cut).await,
                1..5 if !account.open.is_empty() => account.settle(&mut rng, is_cut).await,
                _ => account.spend(&mut rng, is_cut).await,
            }
        }
    }
}

/// Here the links break under a crowd of settlements, so some of those are lost, and some of their replies.
async fn each_settlement_counts_once_when_the_links_break_under_it(kind: Kind) {
    let mut rng = Rng::with_seed(chaos::seed());
    let store = TestStore::start(kind).await;
    let fleet = join_all((0..FLEET).map(|_| Linked::to(&store))).await;
    let quotas = fleet.iter().map(|one| one.quota("tokens", "1000000000/1d", Outage::Refuse));
    let quotas: Vec<_> = quotas.collect();
    let faults = ["refund", "add\0"].map(|call| store.text_of(call));
    let faults = faults.map(|call| [Link::CutAt(call), Link::CutAfter(call)]).concat();

    for round in 0..10 {
        let keys: Vec<_> = (0..20).map(|key| Key::new(format!("{round}-{key}"))).collect();
        let mut ledger = vec![0; keys.len()];
        let mut settlements = Vec::new();
        for (key, truth) in keys.iter().zip(&mut ledger) {
            for quota in quotas.iter().cycle().take(rng.usize(1..=6)) {
                let actual = rng.u32(..200);
                *truth += actual;
                settlements.push(quota.claim(key).cost(100).spend().await.unwrap().settle(actual));
            }
        }
        for instance in &fleet {
            instance.link.set(faults[rng.usize(..faults.len())]);
        }
        join_all(settlements).await;
        join_all(fleet.iter().map(Linked::heal)).await;

        for (key, truth) in keys.iter().zip(ledger) {
            assert_eq!(quotas[0].show(key).await.unwrap().used(), Some(truth), "{key}");
        }
    }
}
