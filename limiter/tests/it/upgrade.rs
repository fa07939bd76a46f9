//! Today's crate on what commit ed9b015 stored, and beside that commit's scripts on one Redis.

use std::{fs, num::NonZeroU8, time::Duration};

use chaos::{Age, PATIENCE, Redis};
use limiter::{Key, Limiter, Outage, Quota};
use serde_json::{Value, json};

use crate::support::{HOUR, Instance, MINUTE, admitted, ana, left};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/ed9b015");

async fn left_by_ed9b015() -> Redis {
    let fixture = fs::read_to_string(format!("{FIXTURE}/redis.txt")).unwrap();
    let (made_at, keys) = fixture.split_once('\n').unwrap();
    let redis = Redis::start().await.unwrap();
    Age::since(made_at.parse().unwrap()).load(keys, &redis).await.unwrap();
    redis
}

/// The fixture's quotas, which are stored as `w1`, `r1` and `g1`.
fn quotas(instance: &Instance) -> [Quota; 3] {
    [
        instance.quota("plain", "100/1h", Outage::Allow),
        instance.quota("local", "100/1h", Outage::LimitLocally),
        instance.quota("smooth", "1/1h burst 100", Outage::Allow),
    ]
}

#[track_caller]
fn assert_about(wait: Option<Duration>, expected: Duration) {
    assert!(wait.is_some_and(|wait| wait.abs_diff(expected) < 2 * MINUTE), "{wait:?}");
}

#[tokio::test]
async fn every_quota_that_ed9b015_stored_is_read_whole() {
    let redis = left_by_ed9b015().await;
    for quota in quotas(&Instance::on(&redis.url())) {
        println!("{:?}", quota.policy());
        let is_smooth = quota.policy().rate().burst().is_some();
        for (key, points_left) in [("spent", 58), ("refunded", 70), ("unlocked", 97)] {
            assert_eq!(admitted(&quota, &Key::new(key), 101).await, points_left, "{key}");
        }
        let wait = async |key| quota.consume(&Key::new(key)).await.retry_after();
        assert_about(wait("overrun").await, if is_smooth { 51 * HOUR } else { HOUR });
        assert_about(wait("blocked").await, 24 * HOUR);
        assert_about(wait("briefly-blocked").await, 20 * MINUTE);

        let own_rate = if is_smooth { "1/1d burst 1000" } else { "1000/1d" };
        let claim = quota.claim(&Key::new("own-rate")).rate(own_rate.parse().unwrap());
        let (_, decision) = claim.spend().await.unwrap().decisions().next().unwrap();
        assert_eq!(decision.remaining(), Some(399));
        assert_about(decision.resets_in(), if is_smooth { 601 * 24 * HOUR } else { 24 * HOUR });
    }
}

#[tokio::test]
async fn every_guard_that_ed9b015_stored_is_read_whole() {
    let redis = left_by_ed9b015().await;
    let instance = Instance::on(&redis.url());
    assert_eq!(instance.guesses(&Key::new("spent")).await, 3);

    let lock = instance.logins.peek(&Key::new("locked")).await.lock().unwrap();
    assert_about(Some(lock.retry_after()), 30 * MINUTE);
    assert_eq!(lock.next_lock(), HOUR);

    assert_eq!(instance.attempt(&Key::new("held")).await.fail().await.remaining(), Some(1));
    assert!(redis.says(&["GET", "limiter:r1:logins:held"], "76702646668123").await);
}

#[tokio::test]
async fn what_ed9b015_stored_in_buckets_is_found() {
    let redis = left_by_ed9b015().await;
    let spent = Key::new("spent");
    let without_buckets = ["w1:plain", "r1:local", "g1:smooth", "r1:logins"];
    for store in without_buckets {
        assert!(redis.says(&["DEL", &format!("limiter:{store}:spent")], "1").await);
    }
    let builder = Limiter::builder().redis(redis.url()).timeout(PATIENCE);
    let instance = Instance::new(builder.cluster_buckets(NonZeroU8::new(3).unwrap()));

    for quota in quotas(&instance) {
        assert_eq!(left(&quota, &spent).await, 58);
    }
    assert_eq!(instance.guesses(&spent).await, 3);
}

/// One policy of an instance that still runs ed9b015.
struct OldPolicy<'a> {
    redis: &'a Redis,
    key: String,
    script: String,
    rules: Value,
}

impl<'a> OldPolicy<'a> {
    /// Puts the script together as that commit did. Each of `pieces` is Lua, or the name of a file.
    fn new(redis: &'a Redis, store: &str, terms: Value, pieces: &[&str]) -> Self {
        let header = "
            local time = redis.call('TIME')
            local micros = time[1] * 1e6 + time[2]
            local now, rules = math.floor(micros / 1000), cjson.decode(ARGV[1])
            local function expiry(call, key)
              local left = call('PTTL', key)
              return left < 0 and left or now + left
            end";
        let pieces = [&[header], pieces, &["each_key.lua"]].concat().into_iter().map(|piece| {
            match piece.ends_with(".lua") {
                true => fs::read_to_string(format!("{FIXTURE}/lua/{piece}")).unwrap(),
                false => piece.into(),
            }
        });
        let rules = json!({
            "terms": terms, "ladder": [1_800_000], "hold_for": 30_000, "remember_locks_for": 86_400_000
        });
        let script = pieces.collect::<Vec<_>>().join("\n");
        Self { redis, key: format!("limiter:{store}:ana"), script, rules }
    }

    fn quotas(redis: &'a Redis) -> [Self; 3] {
        let (begin, end) = ("local general_step = (function()", "end)()");
        let count = "local count = window";
        let packed = "local PACKED, LETTER = '<Bdddddddd', string.byte('b')";
        let (locks, window, record) = ("locks.lua", "window.lua", "record.lua");
        let w1 = [begin, locks, window, count, record, "plain.lua", end, "window_short_cut.lua"];
        let r1 = [locks, window, count, record, "as_json.lua"];
        let g1 =
            [packed, begin, locks, "gcra.lua", record, "packed.lua", end, "gcra_short_cut.lua"];
        let fixed = json!({ "limit": 100, "window": 3_600_000 });
        let smooth = json!({ "limit": 1, "window": 3_600_000, "burst": 100 });
        [
            Self::new(redis, "w1:plain", fixed.clone(), &w1),
            Self::new(redis, "r1:local", fixed, &r1),
            Self::new(redis, "g1:smooth", smooth, &g1),
        ]
    }

    /// Returns whether the call was allowed. With no command, it spends one point.
    async fn call(&self, command: Option<Value>) -> bool {
        let (rules, command) = (self.rules.to_string(), command.map(|json| json.to_string()));
        let mut arguments = vec!["EVAL", &self.script, "1", &self.key, &rules];
        arguments.extend(command.as_deref());
        let reply = self.redis.cli(&arguments).await.unwrap();
        let [_time, verdict, value, ..] = reply.lines().collect::<Vec<_>>()[..] else {
            panic!("{reply}")
        };
        assert_ne!(verdict, "-1", "{value}");
        // A short cut answers only a spend that it allowed, and never with JSON.
        verdict == "0" || !value.starts_with('{')
    }

    async fn op(&self, op: &str, argument: u64) -> bool {
        self.call(Some(json!({ "op": op, "arg": argument }))).await
    }
}

#[tokio::test]
async fn old_and_new_instances_share_a_quotas_counts_blocks_and_unlocks() {
    let redis = Redis::start().await.unwrap();
    let instance = Instance::on(&redis.url());
    for (old, new) in OldPolicy::quotas(&redis).iter().zip(quotas(&instance)) {
        println!("{}", old.key);
        new.claim(&ana()).cost(60).spend().await.unwrap().settle(50).await;
        assert!(old.op("spend", 40).await);
        for _ in 0..5 {
            assert!(old.call(None).await);
            assert!(new.consume(&ana()).await.is_allowed());
        }
        assert!(!old.call(None).await);
        assert_eq!(left(&new, &ana()).await, 0);

        new.unlock(&ana()).await.unwrap();
        assert!(old.call(None).await);
        assert_eq!(left(&new, &ana()).await, 99);

        for length in [MINUTE, 24 * HOUR] {
            new.block(&ana(), length).await.unwrap();
            assert!(!old.call(None).await);
            old.op("unlock", 0).await;
            assert_eq!(left(&new, &ana()).await, 100);
            assert!(new.consume(&ana()).await.is_allowed());
        }
        old.op("block", 60_000).await;
        assert_about(new.consume(&ana()).await.retry_after(), MINUTE);
    }
}

#[tokio::test]
async fn old_and_new_instances_share_a_guards_failures_holds_and_lock() {
    let redis = Redis::start().await.unwrap();
    let new = Instance::on(&redis.url());
    let pieces = ["locks.lua", "window.lua", "lockout.lua", "record.lua", "as_json.lua"];
    let terms = json!({ "limit": 10, "window": 900_000 });
    let old = OldPolicy::new(&redis, "r1:logins", terms, &pieces);

    for hold in 0..4 {
        assert!(old.op("reserve", hold).await);
        new.fail(&ana(), 1).await;
        assert!(old.op("fail", hold).await);
    }
    let (ninth, tenth) = (new.attempt(&ana()).await, new.attempt(&ana()).await);
    assert!(!old.op("reserve", 4).await, "both points that are left are held");
    assert_eq!(ninth.fail().await.remaining(), Some(1));
    assert!(tenth.fail().await.lock().is_some());
    assert!(!old.op("reserve", 5).await);

    old.op("unlock", 0).await;
    assert_eq!(new.logins.show(&ana()).await.unwrap().remaining(), Some(10));
}
