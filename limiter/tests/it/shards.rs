//! One shard of a real Cluster is broken, or one slot is moved, while two instances count on all shards.

use std::{cell::Cell, num::NonZeroU8, time::Duration};

use chaos::{Cluster, PATIENCE, Redis, Setup, until};
use futures_util::{FutureExt, future::join_all};
use limiter::{Event, Health, Key, Limiter, Outage, Quota, Source, per_request};

use crate::{
    deployments::{add_documented_user, add_user, as_user},
    support::{Instance, admitted, left},
};

const LIMIT: u32 = 1_000_000;
const BUCKETS: [Option<NonZeroU8>; 2] = [None, NonZeroU8::new(3)];

/// Long enough that a busy machine does not make a healthy shard miss it.
const TIMEOUT: Duration = Duration::from_secs(1);

async fn cluster() -> Cluster {
    let setup = Setup::default()
        .config("cluster-require-full-coverage no")
        .config("cluster-node-timeout 2000");
    Cluster::start_with(setup).await.unwrap()
}

fn instance(url: &str, buckets: Option<NonZeroU8>, timeout: Duration) -> Instance {
    let builder = Limiter::builder().redis(url).timeout(timeout);
    Instance::new(buckets.into_iter().fold(builder, limiter::Builder::cluster_buckets))
}

/// Two instances, and counts of theirs on every shard.
struct Fleet {
    instances: [Instance; 2],
    counts: Vec<Count>,
}

/// One key of one policy, and how much the test has spent on it.
struct Count {
    quotas: [Quota; 2],
    key: Key,
    /// Its name in Redis.
    name: String,
    shard: usize,
    spent: Cell<u32>,
}

impl Fleet {
    async fn start(
        cluster: &Cluster,
        url: &str,
        buckets: Option<NonZeroU8>,
        timeout: Duration,
    ) -> Self {
        let instances = [(); 2].map(|()| instance(url, buckets, timeout));
        let mut counts = Vec::new();
        for (policy, outage) in [("open", Outage::Allow), ("local", Outage::LimitLocally)] {
            let quotas = instances.each_ref().map(|one| one.quota(policy, "1000000/1h", outage));
            let keys: Vec<_> = (0..12).map(|n| Key::new(format!("key-{n}"))).collect();
            for quota in &quotas {
                join_all(keys.iter().map(|key| admitted(quota, key, 1))).await;
            }
            for (shard, node) in cluster.shards.iter().enumerate() {
                let names = node.cli(&["KEYS", &format!("*:r2:{policy}:*")]).await.unwrap();
                assert!(!names.is_empty(), "shard {shard} has no key of {policy}");
                counts.extend(names.lines().map(|name| Count {
                    quotas: quotas.clone(),
                    key: Key::new(name.rsplit(':').next().unwrap()),
                    name: name.into(),
                    shard,
                    spent: 2.into(),
                }));
            }
        }
        Self { instances, counts }
    }

    fn on(&self, shard: usize) -> impl Iterator<Item = &Count> {
        self.counts.iter().filter(move |count| count.shard == shard)
    }

    /// Both instances spend on every key until the `story` is over. Apart from the keys of the `broken`
    /// shard, each call must be decided by Redis, and counted once.
    async fn under_traffic(&self, broken: Option<usize>, story: impl Future<Output = ()>) {
        let is_over = Cell::new(false);
        let spend = async |count: &Count, quota: &Quota| {
            while !is_over.get() {
                let source = quota.consume(&count.key).await.source();
                assert!(source == Source::Redis || Some(count.shard) == broken, "{}", count.name);
                count.spent.set(count.spent.get() + 1);
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        let traffic = self
            .counts
            .iter()
            .flat_map(|count| count.quotas.iter().map(|quota| spend(count, quota)));
        tokio::join!(story.map(|()| is_over.set(true)), join_all(traffic));

        for count in self.counts.iter().filter(|count| Some(count.shard) != broken) {
            let counted = LIMIT - left(&count.quotas[0], &count.key).await;
            assert_eq!(counted, count.spent.get(), "{}", count.name);
        }
    }

    /// Waits until the traffic has made some more calls on every key.
    async fn traffic_flows(&self) {
        let before: Vec<_> = self.counts.iter().map(|count| count.spent.get()).collect();
        let flows = async || {
            self.counts.iter().zip(&before).all(|(count, before)| count.spent.get() > before + 20)
        };
        until("traffic flows", flows).await.unwrap();
    }

    fn check_that_nothing_fell_back(&self) {
        for instance in &self.instances {
            instance.limiter.flush_events();
            let events =
                [instance.events("store_degraded"), instance.events("store_down")].concat();
            assert!(events.is_empty(), "{events:?}");
        }
    }

    /// The shard's keys are in their outage modes at once, and the limiter calls itself down.
    async fn check_outage(&self, shard: usize) {
        for (index, instance) in self.instances.iter().enumerate() {
            instance.wait_for("store_down").await;
            assert_eq!(instance.limiter.health(), Health::Down);
            for count in self.on(shard) {
                let decision = count.quotas[index].consume(&count.key).now_or_never().unwrap();
                assert!(matches!(decision.source(), Source::Unmetered | Source::Local));
            }
        }
    }

    /// The shard's keys are exact again, and its outage was the only one.
    async fn check_recovery(&self, shard: usize, name: &str) {
        for (index, instance) in self.instances.iter().enumerate() {
            instance.wait_for("store_up").await;
            assert_eq!(instance.limiter.health(), Health::Up);
            assert_eq!(shards_named(instance, "store_down"), [name]);
            assert_eq!(shards_named(instance, "store_up"), [name]);
            for count in self.on(shard) {
                assert_eq!(admitted(&count.quotas[index], &count.key, 1).await, 1);
            }
        }
    }
}

fn shards_named(instance: &Instance, event: &str) -> Vec<String> {
    let shards = instance.events(event).into_iter().map(|event| match event {
        Event::StoreDown { shard, .. } | Event::StoreUp { shard, .. } => shard,
        _ => unreachable!(),
    });
    shards.collect()
}

/// Breaks the shard that the URL names and heals it, with buckets and without.
async fn story(
    timeout: Duration,
    strike: impl AsyncFn(&mut Redis),
    heal: impl AsyncFn(&mut Redis),
) {
    join_all(BUCKETS.map(async |buckets| {
        let mut cluster = cluster().await;
        let fleet = Fleet::start(&cluster, &cluster.url(), buckets, timeout).await;
        let node = &mut cluster.shards[0];
        fleet
            .under_traffic(Some(0), async {
                strike(node).await;
                fleet.check_outage(0).await;
                fleet.traffic_flows().await;
                heal(node).await;
                fleet.check_recovery(0, &node.address().to_string()).await;
            })
            .await;

        // An instance that knew nothing finds what was counted in memory, even if the shard lost it.
        let newcomer = instance(&cluster.url(), buckets, PATIENCE);
        let quota = newcomer.quota("local", "1000000/1h", Outage::LimitLocally);
        for count in fleet.on(0).filter(|count| count.name.contains(":local:")) {
            assert!(LIMIT - left(&quota, &count.key).await > 10, "{}", count.name);
        }
    }))
    .await;
}

#[tokio::test]
async fn a_killed_shard_costs_only_its_own_keys() {
    story(PATIENCE, async |node| node.kill(), async |node| node.restart_empty().await.unwrap())
        .await;
}

#[tokio::test]
async fn a_frozen_shard_costs_only_its_own_keys() {
    story(TIMEOUT, async |node| node.freeze().unwrap(), async |node| node.thaw().unwrap()).await;
}

#[tokio::test]
async fn a_full_shard_costs_only_its_own_keys() {
    let set_full = async |node: &mut Redis, full| node.set_memory_full(full).await.unwrap();
    story(
        PATIENCE,
        async |node| set_full(node, true).await,
        async |node| set_full(node, false).await,
    )
    .await;
}

#[tokio::test]
async fn a_failover_costs_only_the_keys_of_its_shard() {
    join_all(BUCKETS.map(async |buckets| {
        let mut cluster = cluster().await;
        let replica = cluster.add_replica(0).await.unwrap();
        let fleet = Fleet::start(&cluster, &cluster.url(), buckets, PATIENCE).await;
        fleet
            .under_traffic(Some(0), async {
                cluster.shards[0].kill();
                fleet.check_outage(0).await;
                fleet.check_recovery(0, &cluster.shards[0].address().to_string()).await;
            })
            .await;
        assert!(replica.says(&["ROLE"], "master").await);
    }))
    .await;
}

#[tokio::test]
async fn a_planned_failover_leaves_no_call_unmetered() {
    let mut cluster = Cluster::start().await.unwrap();
    let replica = cluster.add_replica(0).await.unwrap();
    let fleet = Fleet::start(&cluster, &cluster.url(), None, PATIENCE).await;
    fleet
        .under_traffic(Some(0), async {
            replica.expect_ok(&["CLUSTER", "FAILOVER"]).await.unwrap();
            let is_called =
                async || replica.says(&["INFO", "commandstats"], "cmdstat_evalsha").await;
            until("calls reach the new primary", is_called).await.unwrap();
            fleet.traffic_flows().await;
        })
        .await;
    fleet.check_that_nothing_fell_back();
}

#[tokio::test]
async fn nobody_waits_behind_the_calls_to_a_frozen_shard() {
    let mut cluster = Cluster::start().await.unwrap();
    // These instances never time out, so the frozen shard's calls stay where they are.
    let fleet = Fleet::start(&cluster, &cluster.url(), None, PATIENCE).await;
    cluster.shards[0].freeze().unwrap();

    let frozen = fleet.on(0).next().unwrap();
    let more_than_a_queue_holds = (0..6000).map(|_| frozen.quotas[0].consume(&frozen.key));
    let others = join_all(fleet.on(1).map(|count| admitted(&count.quotas[0], &count.key, 50)));
    tokio::select! {
        biased;
        _ = join_all(more_than_a_queue_holds) => panic!("the others waited for the timeout"),
        admitted = others => assert!(admitted.iter().all(|admitted| *admitted == 50)),
    }
}

#[tokio::test]
async fn a_request_that_gave_up_on_one_shard_still_asks_another() {
    let mut cluster = Cluster::start().await.unwrap();
    let fleet = Fleet::start(&cluster, &cluster.url(), None, TIMEOUT).await;
    let [frozen, healthy] = [0, 1].map(|shard| fleet.on(shard).next().unwrap());
    cluster.shards[0].freeze().unwrap();
    per_request(async {
        assert_eq!(frozen.quotas[0].consume(&frozen.key).await.source(), Source::Unmetered);
        assert_eq!(admitted(&healthy.quotas[0], &healthy.key, 1).await, 1);
        assert!(frozen.quotas[0].consume(&frozen.key).now_or_never().is_some());
    })
    .await;

    // An instance that starts now finds the other shards, though the first host of its URL is frozen.
    let url = format!("{}?node={}", cluster.url(), cluster.shards[2].address());
    let quota = instance(&url, None, PATIENCE).quota("open", "1000000/1h", Outage::Allow);
    assert_eq!(left(&quota, &healthy.key).await, LIMIT - 3);
}

#[tokio::test]
async fn two_outages_at_once_are_told_apart() {
    let mut cluster = Cluster::start().await.unwrap();
    let fleet = Fleet::start(&cluster, &cluster.url(), None, PATIENCE).await;
    let instance = &fleet.instances[0];
    for node in &cluster.shards[..2] {
        node.set_memory_full(true).await.unwrap();
    }
    until("both are down", async || instance.events("store_down").len() == 2).await.unwrap();
    for (shard, calls) in [(0, 3), (1, 5)] {
        let count = fleet.on(shard).next().unwrap();
        join_all((0..calls).map(|_| count.quotas[0].consume(&count.key))).await;
    }

    for (index, calls, health) in [(0, 3, Health::Down), (1, 5, Health::Up)] {
        let node = &mut cluster.shards[index];
        node.set_memory_full(false).await.unwrap();
        until("it is back", async || instance.events("store_up").len() > index).await.unwrap();
        let Event::StoreUp { shard, fallbacks, .. } = &instance.events("store_up")[index] else {
            unreachable!()
        };
        assert_eq!((shard, fallbacks[0].requests), (&node.address().to_string(), calls));
        assert_eq!(instance.limiter.health(), health);
        let failed = instance.limiter.check().await.err().map(|error| error.to_string());
        let names_the_other = |why: String| why.ends_with(&cluster.shards[1].address().to_string());
        assert_eq!(failed.map(names_the_other), (health == Health::Down).then_some(true));
    }
}

/// Moves the slot of `name` under traffic, and lets it stay half moved for a while.
async fn move_a_slot(fleet: &Fleet, cluster: &Cluster, name: &str, to: &Redis) {
    fleet
        .under_traffic(None, async {
            let slot = cluster.begin_move(name, to).await.unwrap();
            for keys in [0, 3] {
                slot.move_keys(keys).await.unwrap();
                fleet.traffic_flows().await;
            }
            slot.finish().await.unwrap();
            fleet.traffic_flows().await;
        })
        .await;
    fleet.check_that_nothing_fell_back();
}

#[tokio::test]
async fn every_call_is_counted_once_while_its_slot_moves() {
    join_all(BUCKETS.map(async |buckets| {
        let mut cluster = Cluster::start().await.unwrap();
        let new_shard = cluster.add_empty_shard().await.unwrap();
        for node in cluster.shards.iter().chain([&new_shard]) {
            add_documented_user(node).await;
        }
        let fleet = Fleet::start(&cluster, &as_user(&cluster.url()), buckets, PATIENCE).await;
        let (first, last) = (fleet.on(0).next().unwrap(), fleet.on(2).last().unwrap());
        move_a_slot(&fleet, &cluster, &first.name, &cluster.shards[1]).await;
        move_a_slot(&fleet, &cluster, &last.name, &new_shard).await;
        assert!(new_shard.says(&["KEYS", "*"], &last.name).await);
    }))
    .await;
}

#[tokio::test]
async fn a_half_moved_slot_keeps_limits_locks_and_refunds_exact() {
    let cluster = Cluster::start().await.unwrap();
    let instance = instance(&cluster.url(), NonZeroU8::new(1), PATIENCE);
    let keys: Vec<_> = (0..20).map(|n| Key::new(n.to_string())).collect();
    let (old, new) = keys.split_at(10);
    let charges = old.iter().map(|key| instance.links.claim(key).cost(4).spend());
    let charges = join_all(charges).await;
    let attempts = join_all(old.iter().map(|key| instance.attempt(key))).await;
    let name = cluster.shards[1].cli(&["KEYS", "*:r2:links:0"]).await.unwrap();
    let slot = cluster.begin_move(&name, &cluster.shards[2]).await.unwrap();

    // Each release deletes its key, which the peek in the same batch then misses.
    let releases = join_all(attempts.into_iter().map(|attempt| attempt.release()));
    let (_, peeks) =
        tokio::join!(releases, join_all(old.iter().map(|key| instance.logins.peek(key))));
    assert!(peeks.iter().all(|peek| peek.source() == Source::Redis));
    slot.move_keys(5).await.unwrap();
    assert_eq!(join_all(new.iter().map(|key| admitted(&instance.links, key, 12))).await, [10; 10]);
    assert_eq!(join_all(keys.iter().map(|key| instance.guesses(key))).await, [10; 20]);
    slot.finish().await.unwrap();

    join_all(charges.into_iter().map(|charge| charge.unwrap().settle(1))).await;
    assert_eq!(join_all(old.iter().map(|key| left(&instance.links, key))).await, [9; 10]);
    assert_eq!(join_all(keys.iter().map(|key| instance.guesses(key))).await, [0; 20]);
    instance.limiter.flush_events();
    assert!(instance.events("store_degraded").is_empty());
}

#[tokio::test]
async fn the_probe_is_not_misled_by_the_move_of_its_own_slot() {
    let cluster = Cluster::start().await.unwrap();
    let instance = instance(&cluster.url(), None, PATIENCE);
    let (node, marker) = (&cluster.shards[0], ["KEYS", "*probe*"]);
    until("the shard is probed", async || node.says(&marker, "probe").await).await.unwrap();
    let name = node.cli(&marker).await.unwrap();
    let _half_moved = cluster.begin_move(&name, &cluster.shards[1]).await.unwrap();

    node.expect_ok(&["CONFIG", "RESETSTAT"]).await.unwrap();
    until("eight more probes", async || node.script_calls().await.unwrap() >= 8).await.unwrap();
    assert!(instance.events("store_down").is_empty());
    node.set_memory_full(true).await.unwrap();
    instance.wait_for("store_down").await;
}

#[tokio::test]
async fn without_asking_in_the_acl_only_a_moving_slot_suffers() {
    let cluster = Cluster::start().await.unwrap();
    let released = "~limiter:* +eval +evalsha +time +get +set +del +incr +pexpiretime +info +select \
                    +cluster|slots +cluster|info";
    for node in &cluster.shards {
        add_user(node, released).await;
    }
    let fleet = Fleet::start(&cluster, &as_user(&cluster.url()), None, PATIENCE).await;
    let moving = fleet.on(0).next().unwrap();
    let slot = cluster.begin_move(&moving.name, &cluster.shards[1]).await.unwrap();
    slot.move_keys(1).await.unwrap();

    let error = moving.quotas[0].show(&moving.key).await.unwrap_err().to_string();
    assert!(error.contains("'asking'"), "{error}");
    for count in fleet.counts.iter().filter(|count| count.name != moving.name) {
        assert_eq!(admitted(&count.quotas[0], &count.key, 1).await, 1);
    }
    slot.finish().await.unwrap();
    assert_eq!(left(&moving.quotas[0], &moving.key).await, LIMIT - 2);
}

#[tokio::test]
async fn nodes_that_send_a_call_back_and_forth_do_not_keep_it_for_ever() {
    let cluster = Cluster::start().await.unwrap();
    let fleet = Fleet::start(&cluster, &cluster.url(), None, PATIENCE).await;
    let count = fleet.on(0).next().unwrap();
    let slot = cluster.begin_move(&count.name, &cluster.shards[1]).await.unwrap();
    slot.move_keys(1).await.unwrap();
    // The new node forgets the move, and sends back what the old one sends it.
    let number = cluster.shards[1].cli(&["CLUSTER", "KEYSLOT", &count.name]).await.unwrap();
    cluster.shards[1].expect_ok(&["CLUSTER", "SETSLOT", &number, "STABLE"]).await.unwrap();

    assert_eq!(count.quotas[0].consume(&count.key).await.source(), Source::Unmetered);
    let error = count.quotas[0].show(&count.key).await.unwrap_err().to_string();
    assert!(error.contains("nodes disagree"), "{error}");
}

#[tokio::test]
async fn keys_that_cannot_be_written_back_hold_up_no_others() {
    let cluster = Cluster::of(2, Setup::default()).await.unwrap();
    let (node, instance) = (&cluster.shards[0], instance(&cluster.url(), None, PATIENCE));
    let keys = (0..10).flat_map(|n| [format!("good-{n}"), format!("forbidden-{n}")].map(Key::new));
    let attempts = join_all(keys.map(async |key| instance.attempt(&key).await)).await;
    node.set_memory_full(true).await.unwrap();
    instance.wait_for("store_down").await;
    join_all(attempts.into_iter().map(|attempt| attempt.fail())).await;

    let only_good_keys = ["ACL", "SETUSER", "default", "resetkeys", "~*probe*", "~*:good-*"];
    node.expect_ok(&only_good_keys).await.unwrap();
    node.set_memory_full(false).await.unwrap();
    let names = node.cli(&["KEYS", "*:good-*"]).await.unwrap();
    assert!(!names.is_empty());
    let elsewhere = self::instance(&cluster.url(), None, PATIENCE);
    for name in names.lines() {
        let key = Key::new(name.rsplit(':').next().unwrap());
        let is_written = async || {
            elsewhere.logins.show(&key).await.is_ok_and(|standing| standing.remaining() == Some(9))
        };
        until("its failure is written back", is_written).await.unwrap();
    }
}

#[tokio::test]
async fn the_layout_of_a_node_that_reports_the_cluster_down_is_not_used() {
    let cluster = Cluster::start().await.unwrap();
    // Like a node that is cut off, this one has a layout of its own, and reports that the Cluster is down.
    let loner = Cluster::of(1, Setup::default()).await.unwrap();
    loner.shards[0].expect_ok(&["CLUSTER", "DELSLOTS", "0"]).await.unwrap();
    let is_down = async || loner.shards[0].says(&["CLUSTER", "INFO"], "state:fail").await;
    until("it says so", is_down).await.unwrap();

    let url = format!("{}?node={}", loner.url(), cluster.shards[0].address());
    Fleet::start(&cluster, &url, None, PATIENCE).await.check_that_nothing_fell_back();
}
