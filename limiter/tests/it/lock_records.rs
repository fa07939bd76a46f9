//! Locks that are handed out, stored, and taken in by another process.

use std::time::{Duration, SystemTime};

use chaos::{Link, Redis, until};
use limiter::{Event, Key, LockRecord};

use crate::support::{HOUR, Instance, MINUTE, admitted, ana, behind_proxy, left, passed};

/// Through JSON, as a database would keep it.
fn stored(instance: &Instance, policy: &str, key: &Key) -> LockRecord {
    let json = serde_json::to_string(&instance.limiter.export(policy, key).unwrap()).unwrap();
    serde_json::from_str(&json).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_record_carries_the_lock_and_its_step_to_another_process() {
    let (here, there) = (Instance::in_memory(), Instance::in_memory());
    let key = Key::hashed("ana@example.com", "a***");
    here.fail(&key, 9).await;
    assert_eq!(here.limiter.export("logins", &key), None);
    here.fail(&key, 1).await;

    let record = stored(&here, "logins", &key);
    let lock = record.running(SystemTime::now()).unwrap();
    assert_eq!((record.policy(), record.key().to_string()), ("logins", "a***".into()));
    assert_eq!((lock.step, lock.since + 30 * MINUTE), (1, lock.until));
    assert_eq!(record.expires_at(), lock.until + 24 * HOUR);

    there.limiter.import(&record).unwrap();
    assert_eq!(there.guesses(&key).await, 0);
    assert_eq!(there.logins.peek(&key).await.next_lock(), HOUR);
    assert!(there.events("locked").is_empty());
    assert!(matches!(
        &here.events("locked")[..],
        [Event::Locked { subject, step: 1, ends, .. }] if subject == "a***" && *ends == lock.until
    ));
}

#[tokio::test]
async fn in_any_order_an_unlock_voids_the_lock_before_it_and_not_the_one_after() {
    let here = Instance::in_memory();
    here.logins.block(&ana(), 24 * HOUR).await.unwrap();
    let block = stored(&here, "logins", &ana());
    here.logins.unlock(&ana()).await.unwrap();
    let unlock = stored(&here, "logins", &ana());
    here.fail(&ana(), 10).await;
    let lock = stored(&here, "logins", &ana());

    for order in [[&block, &unlock, &lock], [&lock, &unlock, &block], [&block, &lock, &unlock]] {
        let there = Instance::in_memory();
        order.into_iter().for_each(|record| there.limiter.import(record).unwrap());
        assert!((1..=1801).contains(&there.locked_for(&ana()).await.unwrap()));
    }
}

#[tokio::test]
async fn what_is_imported_in_an_outage_holds_at_once_and_reaches_redis_later() {
    let mut redis = Redis::start().await.unwrap();
    let (support, instance) = (Instance::in_memory(), Instance::on(&redis.url()));
    redis.kill();
    instance.wait_for("store_down").await;

    support.calls.block(&ana(), HOUR).await.unwrap();
    instance.limiter.import(&stored(&support, "calls", &ana())).unwrap();
    assert_eq!(passed(&instance.calls, &ana(), 5).await, 0);

    redis.restart_empty().await.unwrap();
    instance.wait_for("store_up").await;
    assert_eq!(admitted(&Instance::on(&redis.url()).calls, &ana(), 1).await, 0);
}

#[tokio::test]
async fn an_old_snapshot_does_not_undo_an_unlock() {
    let mut redis = Redis::start().await.unwrap();
    let (support, instance) = (Instance::on(&redis.url()), Instance::on(&redis.url()));
    let [blocked, spent] = ["blocked", "spent"].map(Key::new);
    support.calls.block(&blocked, 24 * HOUR).await.unwrap();
    assert_eq!(admitted(&support.calls, &spent, 100).await, 100);
    support.fail(&ana(), 10).await;
    redis.expect_ok(&["SAVE"]).await.unwrap();

    tokio::time::sleep(Duration::from_millis(2)).await;
    support.logins.unlock(&ana()).await.unwrap();
    instance.limiter.import(&stored(&support, "logins", &ana())).unwrap();
    for key in [&blocked, &spent] {
        support.calls.unlock(key).await.unwrap();
        instance.limiter.import(&stored(&support, "calls", key)).unwrap();
    }
    drop(support);
    redis.restart_from_disk().await.unwrap();

    let newcomer = Instance::on(&redis.url());
    let free = async || {
        (left(&newcomer.calls, &blocked).await, left(&newcomer.calls, &spent).await) == (100, 100)
            && newcomer.locked_for(&ana()).await.is_none()
    };
    until("the unlocks are written back", free).await.unwrap();
}

#[tokio::test]
async fn a_stale_instance_does_not_bring_back_a_quotas_block() {
    let (redis, proxy, url) = behind_proxy().await;
    let (stale, support) = (Instance::on(&url), Instance::on(&redis.url()));
    stale.calls.block(&ana(), HOUR).await.unwrap();
    proxy.set(Link::Cut);
    stale.wait_for("store_down").await;

    support.calls.unlock(&ana()).await.unwrap();
    drop(support);
    proxy.set(Link::Open);
    stale.wait_for("store_up").await;
    assert_eq!(admitted(&stale.calls, &ana(), 101).await, 100);
}

/// What an adopter has stored must stay readable.
#[tokio::test]
async fn a_record_in_the_first_format_is_read_whole() {
    let json = r#"{"format":"l1","policy":"logins","id":"ana","subject":"ana",
        "expires":4000086400000,"locks":[{"began":1700000000000,"ends":4000000000000,"step":2}],
        "unlock":{"at":1600000000000,"expires":4000000000000}}"#;
    let instance = Instance::in_memory();
    let record = serde_json::from_str(json).unwrap();
    instance.limiter.import(&record).unwrap();

    assert_eq!(instance.logins.peek(&ana()).await.lock().unwrap().next_lock(), 2 * HOUR);
    assert_eq!(instance.limiter.export("logins", &ana()), Some(record));
    assert!(serde_json::from_str::<LockRecord>(&json.replace("l1", "l2")).is_err());
}
