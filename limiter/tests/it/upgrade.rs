//! Today's crate on what earlier releases stored. `migration.rs` tests how that gets moved.

use std::{
    fs,
    num::NonZeroU8,
    time::{Duration, SystemTime},
};

use chaos::{Age, PATIENCE, Redis};
use limiter::{Builder, Key, Limiter, Outage, Quota, Rate, Store};

use crate::stores::{Kind, TestStore};
use crate::support::{
    HOUR, Instance, MINUTE, admitted, ana, guesses, left, passed, redis_at, time,
};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

const SET_FROM_HEX: &str = "
local bytes = ARGV[2]:gsub('..', function(hex) return string.char(tonumber(hex, 16)) end)
return redis.call('SET', KEYS[1], bytes, 'PXAT', ARGV[1])";

/// A Redis with the keys of a fixture that was made at the start of 2040-01-15, and a clock to match.
pub async fn redis_with(fixture: &str) -> Redis {
    let redis = redis_at("2040-01-15T00:00:01Z").await;
    let keys = fs::read_to_string(format!("{FIXTURES}/{fixture}")).unwrap();
    for line in keys.lines().filter(|line| !line.starts_with('#')) {
        let command: Vec<_> =
            ["EVAL", SET_FROM_HEX, "1"].into_iter().chain(line.split(' ')).collect();
        redis.expect_ok(&command).await.unwrap();
    }
    redis.set_clock(time("2040-01-15T00:00:01Z")).unwrap();
    redis
}

async fn left_by_ed9b015() -> Redis {
    let fixture = fs::read_to_string(format!("{FIXTURES}/ed9b015/redis.txt")).unwrap();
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

async fn assert_one_of_two_tries_is_held(instance: &Instance) {
    let key = Key::new("held");
    assert_eq!(instance.attempt(&key).await.fail().await.remaining(), Some(1));
    let second = tokio::time::timeout(Duration::from_millis(300), instance.logins.attempt(&key));
    assert!(second.await.is_err(), "the old hold has the last try");
}

async fn used_at(quota: &Quota, key: &str, rate: &str) -> u32 {
    let claim = quota.claim(&Key::new(key)).rate(rate.parse().unwrap());
    claim.show().await.unwrap()[0].1.used().unwrap()
}

/// All fixtures were made by the same calls, as the README of the first says.
async fn assert_is_read_whole(start: impl Fn(Builder) -> Instance) {
    let instance = start(Limiter::builder());
    let jobs = instance.quota("jobs", "3 in flight", Outage::Allow);
    assert_eq!(left(&jobs, &Key::new("spent")).await, 1);
    assert_one_of_two_tries_is_held(&instance).await;

    let [plain, local, smooth] = quotas(&instance);
    let month = instance.quota("month", "100/calendar month", Outage::LimitLocally);
    // The points that were spent at three rates count at each of them.
    let all = 11 + 22 + 33;
    for (rate, used) in [("1/1h burst 100", all), ("100/calendar month", all), ("3 in flight", 1)] {
        assert_eq!(used_at(&plain, "2001:db8::/64", rate).await, used, "{rate}");
    }
    assert_eq!(used_at(&plain, "two-modes", "100/1h").await, 70 + 5);
    for (quota, own_rate, two_rates) in [
        (&plain, "1000/1d", 430),
        (&local, "1000/1d", 430),
        (&smooth, "1/1d burst 1000", 430),
        (&month, "1000/until 2040-01-16T00:00:00Z", 400),
    ] {
        let rate = quota.policy().rate().to_string();
        println!("{rate}");
        for (key, used) in [
            ("spent", 42),
            ("refunded", 30),
            ("overrun", 150),
            ("unlocked", 3),
            ("briefly-blocked", 42),
        ] {
            assert_eq!(used_at(quota, key, &rate).await, used, "{key}");
        }
        assert_eq!(used_at(quota, "own-rate", own_rate).await, 600);
        assert_eq!(used_at(quota, "two-rates", own_rate).await, two_rates);
        assert_eq!(admitted(quota, &Key::new("spent"), 101).await, 58);
        let wait = async |key| quota.consume(&Key::new(key)).await.retry_after();
        assert_about(wait("blocked").await, 24 * HOUR);
        assert_about(wait("briefly-blocked").await, 20 * MINUTE);
    }

    for (key, tries_left) in [("spent", 3), ("unlocked", 8), ("locked", 0)] {
        assert_eq!(instance.guesses(&Key::new(key)).await, tries_left, "{key}");
    }
    assert_eq!(instance.logins.peek(&Key::new("locked")).await.next_lock(), HOUR);
    let pins = instance.policy("pins", "3/calendar day", Outage::LimitLocally);
    let pins = instance.limiter.guard(pins, "30m".parse().unwrap()).unwrap();
    assert_about(pins.peek(&Key::new("spent")).await.resets_in(), 24 * HOUR);
    assert_eq!(guesses(&pins, &Key::new("spent")).await, 1);

    let with_buckets = start(Limiter::builder().cluster_buckets(NonZeroU8::new(3).unwrap()));
    let key = Key::new("in-a-bucket");
    for quota in quotas(&with_buckets) {
        assert_eq!(left(&quota, &key).await, 58);
    }
    assert_eq!(with_buckets.guesses(&key).await, 3);
}

#[tokio::test]
async fn everything_that_a818d07_stored_is_read_whole() {
    let redis = redis_with("a818d07/redis.txt").await;
    let start = |builder: Builder| Instance::new(builder.redis(redis.url()).timeout(PATIENCE));
    assert_is_read_whole(start).await;
}

#[tokio::test]
async fn everything_in_the_format_r2_is_read_whole() {
    let redis = redis_with("r2.txt").await;
    let start = |builder: Builder| Instance::new(builder.redis(redis.url()).timeout(PATIENCE));
    assert_is_read_whole(start).await;
}

#[tokio::test]
async fn everything_in_redis_is_read_whole_when_its_policy_counts_on_postgres() {
    for fixture in ["a818d07/redis.txt", "r2.txt"] {
        let redis = redis_with(fixture).await;
        let database = TestStore::at(Kind::Postgres, "2040-01-15T00:00:01Z").await;
        let start = |builder: Builder| {
            let builder = builder.redis(redis.url()).timeout(PATIENCE).database(database.url());
            Instance::counting_in(Some(Store::Database), builder.database_timeout(PATIENCE))
        };
        assert_is_read_whole(start).await;
        assert_eq!(redis.cli(&["KEYS", "*[12]:*:spent"]).await.unwrap().trim(), "");
    }
}

#[tokio::test]
async fn everything_in_the_first_tables_is_read_whole_on_postgres() {
    let database = TestStore::at(Kind::Postgres, "2040-01-15T00:00:01Z").await;
    database.execute(include_str!("../fixtures/tables.sql")).await;
    let start = |builder: Builder| {
        Instance::new(builder.database(database.url()).database_timeout(PATIENCE))
    };
    assert_is_read_whole(start).await;
    let recorded = Instance::on(&database.url());
    assert_about(recorded.calls.peek(&Key::new("recorded")).await.retry_after(), 24 * HOUR);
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
        assert_about(decision.resets_in(), if is_smooth { 600 * 24 * HOUR } else { 24 * HOUR });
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

    assert_one_of_two_tries_is_held(&instance).await;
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

#[tokio::test]
async fn records_in_the_first_format_are_read_whole() {
    let redis = Redis::start().await.unwrap();
    let locked = r#"{"locks":[{"began":1700000000000,"ends":4000000000000,"step":2}],
        "unlock":{"at":1600000000000,"expires":4000000000000}}"#;
    let failing = r#"{"tallies":[{"began":4000000000000,"count":7}],
        "holds":[{"id":12345678901234,"lapses":4000000000000}]}"#;
    for (key, value) in
        [("r1:logins:ana", locked), ("r1:logins:bea", failing), ("w1:calls:ana", "42")]
    {
        let key = format!("limiter:{key}");
        redis.expect_ok(&["SET", &key, value, "EX", "3600"]).await.unwrap();
    }
    let instance = Instance::on(&redis.url());

    let lock = instance.logins.show(&ana()).await.unwrap().lock().unwrap();
    assert_eq!(lock.next_lock(), 2 * HOUR);
    assert_eq!(instance.logins.show(&Key::new("bea")).await.unwrap().remaining(), Some(3));
    assert_eq!(instance.calls.show(&ana()).await.unwrap().remaining(), Some(58));
}

#[tokio::test]
async fn the_later_forms_of_w1_and_r1_are_read_whole() {
    let redis = Redis::start().await.unwrap();
    let own_window = r#"{"tallies":[{"began":4000000000000,"count":7,"length":86400000}],
        "revision":{"number":1,"reconciled":1,"expires":4000000000000}}"#;
    for (key, value) in [
        ("w1:calls:ana", own_window),
        ("r1:links:ana", own_window),
        ("w1:calls:bea", "1700000004294967296"),
    ] {
        redis.expect_ok(&["SET", &format!("limiter:{key}"), value, "EX", "7200"]).await.unwrap();
    }
    let instance = Instance::on(&redis.url());

    assert_eq!((left(&instance.calls, &ana()).await, left(&instance.links, &ana()).await), (93, 3));
    let bea = Key::new("bea");
    assert!(instance.calls.consume(&bea).await.retry_after() > Some(HOUR));
    let block = instance.limiter.export("calls", &bea).unwrap().running(SystemTime::now()).unwrap();
    assert_eq!(block.since, SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000));
}

/// Both forms hold 30 points at `1/1h burst 100`, and 400 at `1/1d burst 1000`. They are dated 2096,
/// which a limiter reads as "just now".
#[tokio::test]
async fn both_forms_of_g1_with_further_buckets_are_read_whole() {
    let packed = "return redis.call('SET', KEYS[1], 'b'
        .. struct.pack('<dddddddd', 4e15, 4e15, 30 * 36e8, 0, 0, 1, 36e5, 41e11)
        .. struct.pack('<d', 100)
        .. struct.pack('<dddddddd', 4e15, 4e15, 400 * 864e8, 0, 0, 1, 864e5, 1000))";
    let json = r#"{
        "bucket": {"began":4000000000000000,"at":4000000000000000,"level":108000000000,
            "drained":0,"refunded":0,"limit":1,"window":3600000,"burst":100},
        "further_buckets": [{"began":4000000000000000,"at":4000000000000000,"level":34560000000000,
            "drained":0,"refunded":0,"limit":1,"window":86400000,"burst":1000}]}"#;
    let redis = Redis::start().await.unwrap();
    redis.expect_ok(&["EVAL", packed, "1", "limiter:g1:smooth:packed"]).await.unwrap();
    redis.expect_ok(&["SET", "limiter:g1:smooth:json", json]).await.unwrap();

    let quota = Instance::on(&redis.url()).quota("smooth", "1/1d burst 1000", Outage::Allow);
    for key in ["packed", "json"].map(Key::new) {
        assert_eq!(quota.consume(&key).await.remaining(), Some(569), "{key}");
        assert_eq!(left(&quota, &key).await, 569, "{key}");
    }
}

#[tokio::test]
async fn a_record_in_the_format_g1_is_read_whole() {
    let redis = Redis::start().await.unwrap();
    let three_points = r#"{"bucket":{"began":4000000000000000,"at":4000000000000000,
        "level":180000000,"drained":0,"refunded":0,"limit":1,"window":60000},
        "revision":{"number":1,"reconciled":0,"expires":4000000000000}}"#;
    redis.expect_ok(&["SET", "limiter:g1:q:ana", three_points, "EX", "3600"]).await.unwrap();
    let quota = Instance::on(&redis.url()).quota("q", "1/1m burst 5", Outage::Allow);
    assert_eq!(passed(&quota, &ana(), 5).await, 2);
}

#[tokio::test]
async fn a_packed_bucket_in_the_format_g1_is_read_whole() {
    let redis = Redis::start().await.unwrap();
    let three_points = "struct.pack('<c1dddddddd', 'b', 4e15, 4e15, 18e7, 0, 0, 1, 6e4, 4.1e12)";
    let set = format!("return redis.call('SET', KEYS[1], {three_points}, 'EX', 3600)");
    redis.expect_ok(&["EVAL", &set, "1", "limiter:g1:q:ana"]).await.unwrap();
    let quota = Instance::on(&redis.url()).quota("q", "1/1m burst 5", Outage::Allow);
    assert_eq!(passed(&quota, &ana(), 5).await, 2);
}

#[tokio::test]
async fn stored_periods_and_places_are_read_whole() {
    let redis = redis_with("rows.txt").await;
    let instance = Instance::on(&redis.url());
    let month = instance.quota("month", "100/calendar month", Outage::Allow);
    let jobs = instance.quota("jobs", "3 in flight", Outage::Allow);
    let named_end: Rate = "100/until 2040-01-17T00:00:00Z".parse().unwrap();
    let claim_on = |key| {
        let key = Key::new(key);
        month.claim(&key).rate(named_end).and(month.claim(&key)).and(jobs.claim(&key))
    };
    let used_by = async |key| {
        let shown = claim_on(key).show().await.unwrap();
        shown.iter().map(|(_, decision)| decision.used().unwrap()).collect::<Vec<_>>()
    };

    assert_eq!(used_by("spent").await, [7, 42, 2]);
    let _charge = month.claim(&Key::new("spent")).and(jobs.claim(&Key::new("spent"))).spend().await;
    assert_eq!(used_by("spent").await, [8, 43, 3]);

    let refusal = claim_on("blocked").spend().await.unwrap_err();
    assert_eq!(refusal.policies().count(), 3);
    assert!(refusal.retry_after().unwrap() > 59 * MINUTE);
    assert_eq!(used_by("blocked").await, [7, 42, 2]);
}
