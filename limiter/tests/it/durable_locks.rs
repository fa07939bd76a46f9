//! Locks of policies that count in Redis or in memory, which a database keeps for them.

use std::time::SystemTime;

use chaos::{PATIENCE, Redis, until};
use futures_util::future::join_all;
use limiter::{Key, LockRecord, Store};

use crate::{
    stores::{Kind, TestStore, builder_for},
    support::{HOUR, Instance, MODES, admitted, ana, guesses, left, passed},
};

on_every_database!(
    a_lock_is_recorded_before_its_answer_in_every_mode_and_holds_from_a_new_instances_first_call,
    a_block_and_an_unlock_work_while_redis_is_down,
    a_reset_while_redis_is_down_leaves_a_block_that_only_the_database_has,
    locks_that_start_at_once_on_two_instances_get_numbers_with_no_gap_and_reach_a_third,
    rows_that_the_database_lost_are_written_again_with_their_targets,
    a_lock_that_cannot_be_recorded_holds_and_is_reported_and_recorded_later,
);

const ROWS: &str = "COUNT(*) FROM limiter_rate_locks";

/// A Redis that is always down.
const NO_REDIS: &str = "redis://127.0.0.1:0";

fn with_both(redis_url: &str, database: &TestStore) -> Instance {
    Instance::new(builder_for(&database.url()).redis(redis_url))
}

fn in_memory(database: &TestStore) -> Instance {
    Instance::counting_in(Some(Store::Memory), builder_for(&database.url()))
}

fn subjects(records: Vec<LockRecord>) -> Vec<String> {
    records.iter().map(|record| record.key().to_string()).collect()
}

async fn a_lock_is_recorded_before_its_answer_in_every_mode_and_holds_from_a_new_instances_first_call(
    kind: Kind,
) {
    let (redis, database) = (Redis::start().await.unwrap(), TestStore::start(kind).await);
    let first = with_both(&redis.url(), &database);
    for (outage, rows) in MODES.into_iter().zip(1..) {
        assert_eq!(guesses(&first.guard(&outage.to_string(), outage), &ana()).await, 10);
        assert_eq!(database.select(ROWS).await, rows, "{outage}");
    }
    drop(first);

    // Each guard is made after the last one has loaded its locks.
    let restarted = with_both(NO_REDIS, &database);
    for outage in MODES {
        assert_eq!(guesses(&restarted.guard(&outage.to_string(), outage), &ana()).await, 0);
    }
    assert_eq!(database.select(ROWS).await, 4);
}

async fn a_block_and_an_unlock_work_while_redis_is_down(kind: Kind) {
    let (mut redis, database) = (Redis::start().await.unwrap(), TestStore::start(kind).await);
    let server = with_both(&redis.url(), &database);
    server.fail(&ana(), 10).await;
    assert_eq!(admitted(&server.calls, &ana(), 100).await, 100);
    redis.expect_ok(&["SAVE"]).await.unwrap();
    redis.kill();
    server.wait_for("store_down").await;

    let (support, bea) = (with_both(NO_REDIS, &database), Key::new("bea"));
    support.calls.block(&bea, HOUR).await.unwrap();
    support.calls.unlock(&ana()).await.unwrap();
    support.logins.unlock(&ana()).await.unwrap();
    assert_eq!(support.events("unlocked").len(), 2);
    drop(support);
    until("it follows", async || server.locked_for(&ana()).await.is_none()).await.unwrap();
    assert_eq!(passed(&server.calls, &bea, 1).await, 0);

    // Redis comes back with the lock and the count, and is told of all three changes.
    redis.restart_from_disk().await.unwrap();
    server.wait_for("store_up").await;
    let only_redis = Instance::on(&redis.url());
    assert_eq!(
        (left(&only_redis.calls, &ana()).await, left(&only_redis.calls, &bea).await),
        (100, 0)
    );
    assert_eq!(only_redis.guesses(&ana()).await, 10);
}

async fn a_reset_while_redis_is_down_leaves_a_block_that_only_the_database_has(kind: Kind) {
    let (redis, database) = (Redis::start().await.unwrap(), TestStore::start(kind).await);
    assert_eq!(admitted(&Instance::on(&redis.url()).calls, &ana(), 60).await, 60);
    let [support, billing] = [(); 2].map(|()| with_both(NO_REDIS, &database));
    billing.limiter.ready().await.unwrap();
    support.calls.block(&ana(), HOUR).await.unwrap();
    billing.calls.reset(&ana()).await.unwrap();
    assert_eq!((billing.events("reset").len(), billing.events("unlocked").len()), (1, 0));
    drop((support, billing));

    let server = with_both(&redis.url(), &database);
    let shown = server.calls.show(&ana()).await.unwrap();
    assert_eq!((shown.used(), shown.is_allowed()), (Some(0), false));
    assert_eq!(subjects(server.limiter.locks().await.unwrap()), ["ana"]);
}

async fn locks_that_start_at_once_on_two_instances_get_numbers_with_no_gap_and_reach_a_third(
    kind: Kind,
) {
    let database = TestStore::start(kind).await;
    let [follower, writers @ ..] = [(); 3].map(|()| in_memory(&database));
    follower.limiter.ready().await.unwrap();
    let keys: Vec<_> = (0..300).map(|key| Key::new(key.to_string())).collect();
    let in_turn = keys.chunks(30).zip(writers.iter().cycle()).map(async |(keys, writer)| {
        for key in keys {
            writer.fail(key, 10).await;
        }
    });
    join_all(in_turn).await;

    let highest = database.select("MAX(number) FROM limiter_rate_locks").await;
    assert_eq!((database.select(ROWS).await, highest), (300, 300));
    for key in &keys {
        until("it follows", async || follower.locked_for(key).await.is_some()).await.unwrap();
    }
}

async fn rows_that_the_database_lost_are_written_again_with_their_targets(kind: Kind) {
    let database = TestStore::start(kind).await;
    let (writer, witness) = (in_memory(&database), in_memory(&database));
    let [freed, account] = ["freed", "account"].map(Key::new);
    let locked = Key::hashed("ana@example.com", "a***");
    writer.fail(&freed, 10).await;
    writer.logins.unlock(&freed).await.unwrap();
    writer.fail(&locked, 9).await;
    writer.logins.add_failure_against(&locked, &account).await;
    witness.limiter.ready().await.unwrap();
    drop(writer);

    // Only the first lock is left, and not the unlock that lifted it.
    database.execute("DELETE FROM limiter_rate_locks WHERE number > 1").await;
    until("they are written again", async || database.select(ROWS).await >= 3).await.unwrap();
    drop(witness);

    let newcomer = in_memory(&database);
    assert_eq!(subjects(newcomer.limiter.locks().await.unwrap()), ["a***"]);
    assert_eq!(subjects(newcomer.limiter.locks_against(&account).await.unwrap()), ["a***"]);
    assert_eq!((newcomer.guesses(&locked).await, database.select(ROWS).await), (0, 3));
}

async fn a_lock_that_cannot_be_recorded_holds_and_is_reported_and_recorded_later(kind: Kind) {
    let mut database = TestStore::start(kind).await;
    let instance = in_memory(&database);
    database.take_down().await;
    assert!(instance.limiter.ready().await.is_err());
    assert_eq!(instance.guesses(&ana()).await, 10);
    assert!(instance.calls.block(&ana(), HOUR).await.is_err());
    assert!(instance.limiter.flush(PATIENCE).await.is_err());
    assert_eq!(instance.events("lock_log_failed").len(), 1);

    database.bring_back_empty().await;
    instance.limiter.flush(PATIENCE).await.unwrap();
    let newcomer = in_memory(&database);
    assert_eq!((newcomer.guesses(&ana()).await, passed(&newcomer.calls, &ana(), 1).await), (0, 0));
}

#[tokio::test]
async fn a_target_leads_only_to_the_lock_that_it_started_on_sqlite() {
    let database = TestStore::start(Kind::Sqlite).await;
    let instance = in_memory(&database);
    let [first, second] = ["first", "second"].map(Key::new);
    for target in [&first, &second] {
        instance.logins.unlock(&ana()).await.unwrap();
        instance.fail(&ana(), 9).await;
        instance.attempt(&ana()).await.fail_against(target).await;
    }
    instance.logins.block(&ana(), 24 * HOUR).await.unwrap();

    assert_eq!(instance.limiter.locks_against(&first).await.unwrap(), []);
    let [record] = &instance.limiter.locks_against(&second).await.unwrap()[..] else { panic!() };
    assert_eq!(record.running(SystemTime::now()).unwrap().step, 0, "the block ends last");
}

#[tokio::test]
async fn importing_records_that_are_known_sends_redis_nothing() {
    let redis = Redis::start().await.unwrap();
    let (support, instance) = (Instance::in_memory(), Instance::on(&redis.url()));
    let mut records = Vec::new();
    for key in (0..200).map(|key| Key::new(key.to_string())) {
        support.calls.block(&key, HOUR).await.unwrap();
        support.fail(&key, 10).await;
        records.extend(["calls", "logins"].map(|name| support.limiter.export(name, &key).unwrap()));
    }

    let mut calls_for_an_import = Vec::new();
    for _ in 0..3 {
        let before = instance.store_calls();
        records.iter().for_each(|record| instance.limiter.import(record).unwrap());
        instance.limiter.flush(PATIENCE).await.unwrap();
        calls_for_an_import.push(instance.store_calls() - before);
    }
    assert!(matches!(calls_for_an_import[..], [(1..), 0, 0]), "{calls_for_an_import:?}");
}
