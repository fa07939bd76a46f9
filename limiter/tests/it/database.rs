//! What only the database stores do.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use chaos::{Link, PATIENCE, until};
use fastrand::Rng;
use futures_util::future::{join_all, try_join_all};
use limiter::{ConfigError, Event, Health, Key, Limiter, Outage, Source, StoreError};
use sqlx::Executor;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::{
    stores::{Kind, TestStore, builder_for},
    support::{HOUR, Instance, Linked, admitted, ana, left, passed},
};

on_every_database!(
    instances_that_meet_new_keys_together_in_any_order_count_each_call_once,
    a_refusal_or_a_peek_writes_nothing,
    two_namespaces_count_and_lock_apart,
    any_text_is_a_key,
    a_bad_row_fails_only_its_own_decision_until_an_unlock_replaces_it,
    expired_rows_go_and_live_ones_stay,
    beyond_a_million_live_rows_new_keys_use_the_outage_mode_until_there_is_room,
    tables_of_a_newer_release_are_left_alone,
);

/// The rows of keys, without the markers of the probes.
const RECORDS: &str = "limiter_rate_records WHERE length(record) > 0";

/// SQL for the bytes of the text `expression`.
fn bytes(kind: Kind, expression: &str) -> String {
    match kind {
        Kind::Postgres => format!("convert_to({expression}, 'UTF8')"),
        _ => format!("CAST({expression} AS BLOB)"),
    }
}

/// Adds so many rows for `policy`, whose ids are numbers.
async fn fill(store: &TestStore, kind: Kind, policy: &str, rows: u32, expires_at: u64) {
    store.make_the_tables().await;
    let (key, record) =
        (bytes(kind, &format!("'{policy}:' || (10000000 + i)")), bytes(kind, "'x'"));
    let insert = format!(
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
         INSERT INTO limiter_rate_records SELECT {key}, 1, {record}, {expires_at} FROM n"
    );
    store.execute(&insert).await;
}

/// A connection reports its statistics to PostgreSQL when it closes.
async fn wait_until_the_connections_have_closed(store: &TestStore) {
    let open = "COUNT(*) FROM pg_stat_activity WHERE datname = current_database()";
    until("they have closed", async || store.select(open).await == 1).await.unwrap();
}

async fn instances_that_meet_new_keys_together_in_any_order_count_each_call_once(kind: Kind) {
    let mut rng = Rng::with_seed(chaos::seed());
    let store = TestStore::start(kind).await;
    let instances = [(); 3].map(|()| store.instance());
    for round in 0..10 {
        let keys: Vec<_> = (0..200).map(|key| Key::new(format!("{round}-{key}"))).collect();
        let mut calls = Vec::new();
        for instance in &instances {
            for key in &keys {
                calls.extend([(&instance.calls, key), (&instance.links, key)]);
            }
        }
        rng.shuffle(&mut calls);
        let passed = join_all(calls.iter().map(|(quota, key)| admitted(quota, key, 4))).await;
        assert_eq!(passed.iter().sum::<u32>(), 200 * (12 + 10));
        assert_eq!(
            join_all(keys.iter().map(|key| left(&instances[0].calls, key))).await,
            [88; 200]
        );
    }
    if kind == Kind::Postgres {
        drop(instances);
        wait_until_the_connections_have_closed(&store).await;
        let deadlocks = "deadlocks FROM pg_stat_database WHERE datname = current_database()";
        assert_eq!(store.select(deadlocks).await, 0);
    }
}

async fn a_refusal_or_a_peek_writes_nothing(kind: Kind) {
    let store = TestStore::start(kind).await;
    let instance = store.instance();
    let smooth = instance.quota("smooth", "1/1h burst 5", Outage::Allow);
    let jobs = instance.quota("jobs", "1 in flight", Outage::Allow);
    assert_eq!(
        admitted(&instance.links, &ana(), 10).await + admitted(&smooth, &ana(), 5).await,
        15
    );
    instance.fail(&ana(), 10).await;
    // The running job is renewed meanwhile, so its row is left out.
    let _running = jobs.claim(&ana()).spend().await.unwrap();
    let rows = format!("{RECORDS} AND key <> {}", bytes(kind, "'jobs:ana'"));
    // In PostgreSQL, even a lock on a row is a write, which changes its `xmax`.
    let changes = if kind == Kind::Postgres { "version + xmax::TEXT::BIGINT" } else { "version" };
    let state = async || {
        let sum = format!("CAST(SUM(({changes}) % 1000000007) AS BIGINT) FROM {rows}");
        (store.select(&format!("COUNT(*) FROM {rows}")).await, store.select(&sum).await)
    };
    let before = state().await;

    // Each cost differs from the last, so no refusal is repeated from the cache.
    for cost in 1..=5 {
        for quota in [&instance.links, &smooth, &jobs] {
            let refusal = quota.claim(&ana()).cost(cost).spend().await.unwrap_err();
            assert_eq!(refusal.decisions().next().unwrap().1.source(), Source::Database);
        }
    }
    assert_eq!(store.instance().guesses(&ana()).await, 0);
    assert!(instance.calls.peek(&Key::new("new")).await.is_allowed());
    assert!(instance.calls.claim(&Key::new("new")).cost(101).spend().await.is_err());
    assert_eq!((before.0, state().await), (3, before));
}

async fn two_namespaces_count_and_lock_apart(kind: Kind) {
    let store = TestStore::start(kind).await;
    let in_namespace = |name| Instance::new(builder_for(&store.url()).namespace(name));
    let (shop, blog) = (in_namespace("shop"), in_namespace("my-blog"));
    shop.fail(&ana(), 10).await;
    for instance in [&shop, &blog] {
        assert_eq!(admitted(&instance.calls, &ana(), 101).await, 100);
    }
    assert_eq!(in_namespace("my-blog").guesses(&ana()).await, 10);
    assert_eq!(in_namespace("shop").guesses(&ana()).await, 0);
}

async fn any_text_is_a_key(kind: Kind) {
    let store = TestStore::start(kind).await;
    let instance = store.instance();
    for key in ["", "a\0b", "a", "A", "'); DROP TABLE x; --", "ação 🚧"].map(Key::new) {
        assert_eq!(admitted(&instance.links, &key, 11).await, 10);
        instance.fail(&key, 9).await;
        instance.attempt(&key).await.fail_against(&key).await;
        let locks = instance.limiter.locks_against(&key).await.unwrap();
        assert_eq!(locks.iter().map(|lock| lock.key()).collect::<Vec<_>>(), [key]);
    }
}

async fn a_bad_row_fails_only_its_own_decision_until_an_unlock_replaces_it(kind: Kind) {
    let store = TestStore::start(kind).await;
    fill(&store, kind, "calls", 1, u64::MAX / 2).await;
    let calls = store.instance().calls;
    let keys = ["1", "10000001", "2"].map(Key::new);

    let decisions = join_all(keys.iter().map(|key| calls.consume(key))).await;
    let sources: Vec<_> = decisions.iter().map(|decision| decision.source()).collect();
    assert_eq!(sources, [Source::Database, Source::Unmetered, Source::Database]);
    calls.unlock(&keys[1]).await.unwrap();
    assert_eq!(admitted(&calls, &keys[1], 101).await, 100);
}

async fn expired_rows_go_and_live_ones_stay(kind: Kind) {
    let store = TestStore::start(kind).await;
    fill(&store, kind, "a-policy-that-is-gone", 12_000, 1).await;
    let instance = store.instance();
    let brief = instance.quota("brief", "5/1ms", Outage::Allow);
    assert_eq!(admitted(&brief, &ana(), 1).await + admitted(&instance.calls, &ana(), 1).await, 2);
    instance.calls.block(&Key::new("blocked"), HOUR).await.unwrap();
    store
        .execute(
            "UPDATE limiter_rate_locks SET number = 3;
             INSERT INTO limiter_rate_locks SELECT 1, policy, key, target, record, 1 FROM limiter_rate_locks;
             INSERT INTO limiter_rate_locks SELECT 4, policy, key, target, record, 1 FROM limiter_rate_locks
             WHERE number = 3",
        )
        .await;

    // A new instance makes its first pass soon after it starts.
    let _another = store.instance();
    let are_gone = async || store.select(&format!("COUNT(*) FROM {RECORDS}")).await == 2;
    until("the expired records are gone", are_gone).await.unwrap();
    let locks = "CAST(SUM(number) AS BIGINT) FROM limiter_rate_locks";
    until("the newest lock and the live one stay", async || store.select(locks).await == 3 + 4)
        .await
        .unwrap();
    assert_eq!(left(&instance.calls, &ana()).await, 99);
}

async fn beyond_a_million_live_rows_new_keys_use_the_outage_mode_until_there_is_room(kind: Kind) {
    let store = TestStore::start(kind).await;
    let instance = store.instance();
    let links = &instance.links;
    assert_eq!(admitted(links, &ana(), 1).await, 1);
    fill(&store, kind, "links", 999_999, u64::MAX / 2).await;

    // This instance counts the rows as it starts.
    let instance = store.instance();
    let (links, stranger) = (&instance.links, Key::new("stranger"));
    let is_full = async || links.show(&stranger).await.err() == Some(StoreError::DatabaseFull);
    until("it is full", is_full).await.unwrap();
    assert_eq!(links.consume(&stranger).await.source(), Source::Local);
    assert_eq!(passed(links, &stranger, 6).await, 6);
    assert_eq!(admitted(links, &ana(), 20).await, 9, "a key that has a row is still exact");
    assert_eq!(admitted(&instance.calls, &stranger, 1).await, 1, "so are other policies");
    instance.wait_for("store_degraded").await;
    let Event::StoreDegraded { cause, .. } = &instance.events("store_degraded")[0] else {
        unreachable!()
    };
    assert_eq!((cause, instance.limiter.health()), (&StoreError::DatabaseFull, Health::Up));

    // There is room for two more, and the stranger's write-back takes one.
    let gone = ["'links:10000001'", "'links:10000002'"].map(|key| bytes(kind, key)).join(", ");
    store.execute(&format!("DELETE FROM limiter_rate_records WHERE key IN ({gone})")).await;
    let has_a_row =
        format!("COUNT(*) FROM {RECORDS} AND key = {}", bytes(kind, "'links:stranger'"));
    until("it is written back", async || store.select(&has_a_row).await == 1).await.unwrap();
    assert_eq!(left(links, &stranger).await, 3);
    let new_keys = ["a", "b", "c"].map(Key::new);
    let decisions = join_all(new_keys.iter().map(|key| links.consume(key))).await;
    assert_eq!(decisions.iter().filter(|one| one.source() == Source::Database).count(), 1);
}

async fn tables_of_a_newer_release_are_left_alone(kind: Kind) {
    let store = TestStore::start(kind).await;
    store.make_the_tables().await;
    store.execute("INSERT INTO limiter_rate_migrations VALUES (2)").await;
    let instance = store.instance();
    let error = instance.limiter.ready().await.unwrap_err();
    assert!(error.to_string().contains("a newer release"), "{error}");
    assert_eq!(instance.calls.consume(&ana()).await.source(), Source::Unmetered);
}

/// PostgreSQL plans by its statistics of a table. Right after a flood it has none, or those of a small table.
#[tokio::test]
async fn a_clean_up_after_a_flood_reads_each_row_only_a_few_times_on_postgres() {
    const ROWS: u32 = 100_000;
    let rows_read = async |has_old_statistics: bool| {
        let store = TestStore::start(Kind::Postgres).await;
        fill(&store, Kind::Postgres, "early", 2, u64::MAX / 2).await;
        store.execute("ALTER TABLE limiter_rate_records SET (autovacuum_enabled = false)").await;
        if has_old_statistics {
            store.execute("ANALYZE limiter_rate_records").await;
        }
        fill(&store, Kind::Postgres, "flood", ROWS, u64::MAX / 2).await;
        // This one row has expired, and its key sorts last. So the pass has ended when it is gone.
        fill(&store, Kind::Postgres, "last", 1, 1).await;

        let instance = store.instance();
        let last = "COUNT(*) FROM limiter_rate_records WHERE key = 'last:10000001'";
        until("the pass has ended", async || store.select(last).await == 0).await.unwrap();
        drop(instance);
        wait_until_the_connections_have_closed(&store).await;
        let read = "seq_tup_read + idx_tup_read FROM pg_stat_user_tables
            JOIN pg_stat_user_indexes USING (relid, relname) WHERE relname = 'limiter_rate_records'";
        store.select(read).await
    };
    let read = join_all([false, true].map(rows_read)).await;
    // A step reads its rows to find its end, and again to delete. Old statistics can add one whole scan.
    assert!(read.iter().all(|read| (2..=3).contains(&(read / i64::from(ROWS)))), "{read:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_distant_instance_gets_its_turn_at_a_key_that_a_near_one_keeps_writing_on_postgres() {
    let store = TestStore::start(Kind::Postgres).await;
    let (near, far) = (store.instance(), Linked::to(&store).await);
    let [near, far_quota] =
        [&near, &*far].map(|one| one.quota("hot", "1000000/1h", Outage::Refuse));
    far.link.set(Link::Delay(Duration::from_millis(20)));

    let is_done = AtomicBool::new(false);
    let keep_writing = async |_| {
        let mut spent = 0;
        while !is_done.load(Relaxed) {
            spent += admitted(&near, &ana(), 1).await;
        }
        spent
    };
    let from_afar = async {
        let batches_before = far.store_calls();
        assert_eq!(admitted(&far_quota, &ana(), 10).await, 10);
        is_done.store(true, Relaxed);
        assert_eq!(far.store_calls() - batches_before, 10);
    };
    let (spent, ()) = tokio::join!(join_all((0..8).map(keep_writing)), from_afar);
    assert_eq!(left(&near, &ana()).await, 1_000_000 - 10 - spent.iter().sum::<u32>());
}

#[tokio::test(flavor = "multi_thread")]
async fn counts_are_exact_if_the_default_isolation_is_serializable_on_postgres() {
    let store = TestStore::start(Kind::Postgres).await;
    let url = format!("{}?options=-c%20default_transaction_isolation%3Dserializable", store.url());
    let instances = [(); 3].map(|()| Instance::on(&url));
    let key = ana();
    let callers = instances.iter().cycle().take(12).map(|one| admitted(&one.calls, &key, 20));
    assert_eq!(join_all(callers).await.iter().sum::<u32>(), 100);
}

/// A batch that waited with a row locked could deadlock with another batch, which takes both keys in order.
#[tokio::test]
async fn a_batch_that_waits_for_a_new_key_keeps_no_other_row_locked_on_postgres() {
    let store = TestStore::start(Kind::Postgres).await;
    // At this isolation, a conflict on one row gives every key of the batch a second round.
    let url = format!("{}?options=-c%20default_transaction_isolation%3Dserializable", store.url());
    let calls = Instance::on(&url).calls;
    let [gate, new, old] = ["gate", "new", "old"].map(Key::new);
    assert_eq!(admitted(&calls, &gate, 1).await + admitted(&calls, &old, 1).await, 2);
    let version = "version FROM limiter_rate_records WHERE key = 'calls:old'";
    let first_version = store.select(version).await;
    let waiting = async |sessions| {
        let waits = "COUNT(*) FROM pg_stat_activity
            WHERE datname = current_database() AND wait_event_type = 'Lock'";
        until("they wait", async || store.select(waits).await == sessions).await.unwrap();
    };

    let (mut writer, mut inserter) = (store.connect().await, store.connect().await);
    let write =
        "BEGIN; UPDATE limiter_rate_records SET version = version + 1 WHERE key = 'calls:old';
        SAVEPOINT gate; SELECT FROM limiter_rate_records WHERE key = 'calls:gate' FOR UPDATE";
    writer.execute(write).await.unwrap();
    let spend = |key| {
        let calls = calls.clone();
        tokio::spawn(async move { admitted(&calls, &key, 1).await })
    };
    // The two calls queue behind one that waits at the gate, and so they share the next batch.
    let at_the_gate = spend(gate);
    waiting(1).await;
    let batch = [spend(new), spend(old)];
    tokio::task::yield_now().await;
    writer.execute("ROLLBACK TO gate").await.unwrap();
    assert_eq!(at_the_gate.await.unwrap(), 1);
    waiting(1).await;

    // The inserter waits for the batch's insert of the new key. The writer's commit fails that write, so the
    // inserter gets the key, and holds it through the batch's later rounds.
    let insert = "BEGIN; INSERT INTO limiter_rate_records VALUES ('calls:new', 1, '', 0)
        ON CONFLICT DO NOTHING";
    let commit = async {
        waiting(2).await;
        writer.execute("COMMIT").await
    };
    tokio::try_join!(inserter.execute(insert), commit).unwrap();
    // The writer has added one to the version. The batch must add another while the new key is held.
    until("the old key is written", async || store.select(version).await == first_version + 2)
        .await
        .unwrap();
    inserter.execute("ROLLBACK").await.unwrap();
    assert_eq!(try_join_all(batch).await.unwrap(), [1, 1]);
}

#[tokio::test]
async fn a_connection_that_was_closed_while_idle_costs_no_decision_on_postgres() {
    let store = TestStore::start(Kind::Postgres).await;
    let calls = store.instance().calls;
    assert_eq!(admitted(&calls, &ana(), 1).await, 1);
    let end_the_others = "COUNT(pg_terminate_backend(pid, 60000)) FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid() AND query LIKE '%unnest%'";
    assert_eq!(store.select(end_the_others).await, 1);
    assert_eq!(admitted(&calls, &ana(), 100).await, 99);
}

#[tokio::test]
async fn an_instance_that_falls_silent_with_a_row_locked_holds_up_the_others_only_briefly_on_postgres()
 {
    let store = TestStore::start(Kind::Postgres).await;
    let patient =
        |url: &str| Instance::new(builder_for(url).database_timeout(Duration::from_secs(6)));
    let (healthy, silent) = (store.instance(), Linked::made_by(&store, patient).await);
    assert_eq!(admitted(&healthy.links, &ana(), 1).await, 1);

    // Its first write loses to this one. It then locks the row, and its commit never arrives.
    let mut rival = store.connect().await;
    let write =
        "BEGIN; UPDATE limiter_rate_records SET version = version + 1 WHERE length(record) > 0";
    rival.execute(write).await.unwrap();
    silent.link.set(Link::SilentAt("COMMIT\0"));
    let sessions = "COUNT(*) FROM pg_stat_activity WHERE datname = current_database()";
    let others = async {
        let waits = format!("{sessions} AND wait_event_type = 'Lock'");
        until("its write waits", async || store.select(&waits).await == 1).await.unwrap();
        rival.execute("COMMIT").await.unwrap();
        let holds =
            format!("{sessions} AND state = 'idle in transaction' AND query LIKE '%unnest%'");
        until("it holds the row", async || store.select(&holds).await == 1).await.unwrap();
        assert_eq!(admitted(&healthy.links, &ana(), 20).await, 9);
    };
    let key = ana();
    let (decision, ()) = tokio::join!(silent.links.consume(&key), others);
    assert_eq!(decision.source(), Source::Local);
}

#[tokio::test]
async fn a_silence_opens_the_breaker_and_what_was_counted_meanwhile_is_added_on_postgres() {
    let store = TestStore::start(Kind::Postgres).await;
    let (here, elsewhere) = (Linked::made_by(&store, Instance::impatient).await, store.instance());
    assert_eq!(admitted(&elsewhere.links, &ana(), 2).await, 2);

    here.link.set(Link::Swallow);
    // The first of these times out while it reads, so it is known not to have run.
    assert_eq!(passed(&here.links, &ana(), 1).await, 1);
    here.wait_for("store_down").await;
    assert_eq!(
        passed(&here.links, &ana(), 3).await + admitted(&elsewhere.links, &ana(), 1).await,
        4
    );
    here.heal().await;
    assert_eq!(left(&elsewhere.links, &ana()).await, 3);
}

#[tokio::test]
async fn a_slow_writer_of_the_application_is_no_outage_on_sqlite() {
    let store = TestStore::start(Kind::Sqlite).await;
    let instance = store.instance();
    instance.connected().await;
    let mut application = store.connect().await;
    application.execute("BEGIN IMMEDIATE").await.unwrap();

    let key = ana();
    let mut call = Box::pin(instance.calls.consume(&key));
    assert!(tokio::time::timeout(Duration::from_millis(600), &mut call).await.is_err());
    application.execute("COMMIT").await.unwrap();
    assert_eq!(call.await.source(), Source::Database);
}

#[tokio::test]
async fn a_bad_url_is_refused_without_its_password() {
    for (url, cause) in [
        ("mysql://ana:hunter2@host/db", "must start with"),
        ("postgres://ana:48#hunter2@host/db", "percent-encoded"),
        ("postgres://ana@host/db?sslpassword=hunter2", "an option other than"),
        ("postgres://ana@host/db?sslmode=hunter2", "a bad value"),
        ("sqlite::memory:", "must name a file"),
    ] {
        let error = Limiter::builder().database(url).start().unwrap_err();
        let said = error.to_string();
        assert!(matches!(error, ConfigError::DatabaseUrl(_)), "{said}");
        assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
    }
}

#[tokio::test]
async fn a_server_that_must_be_verified_and_declines_tls_is_sent_nothing_more() {
    // `127.1` leads to loopback, but is not written as an address, and so counts as a remote host.
    for (host, options) in [("127.1", ""), ("127.0.0.1", "?sslmode=require&sslrootcert=/dev/null")]
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let url = format!("postgres://ana:hunter2@{host}:{port}/db{options}");
        let limiter = Limiter::builder().database(url).database_timeout(PATIENCE).start().unwrap();
        let impostor = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.read_exact(&mut [0; 8]).await.unwrap();
            stream.write_all(b"N").await.unwrap();
            assert_eq!(stream.read(&mut [0; 64]).await.unwrap(), 0, "it was greeted in clear text");
        };
        let (ready, ()) = tokio::join!(limiter.ready(), impostor);
        assert_eq!(ready.unwrap_err().kind(), limiter::StoreErrorKind::Tls);
    }
}
