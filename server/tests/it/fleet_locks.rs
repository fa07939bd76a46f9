//! Locks in the database. `chaos::faults` puts them through every fault of Redis.

use serde_json::json;

use crate::support::*;

/// Only the table of locks can then tell an instance of a lock.
const IN_MEMORY: Settings<'_> = &[("AUTH_STORE", "memory")];

#[tokio::test]
async fn in_memory_a_lock_and_its_step_reach_the_other_instance_and_outlive_a_restart() {
    let settings = [IN_MEMORY[0], ("AUTH_LIMIT", "2/15m"), ("AUTH_LOCKOUT", "1s,1h")];
    let (world, first) = World::with_server(&settings).await;
    assert_eq!(first.client(OFFICE).guess(ANA, 2).await, [401, 429]);
    assert_eq!(world.db.count("catraca_rate_locks").await, 1, "it is recorded before the answer");

    let second = world.serve(&settings).await;
    second.until_login_page_is(OFFICE, 200).await;
    second.client(OFFICE).guess(ANA, 2).await;
    first.until_login_page_is(OFFICE, 429).await;
    tokio::join!(first.event("locked"), second.event("locked"));
    let events = [first.events("locked"), second.events("locked")].concat();
    assert_eq!(events.iter().map(|event| &event["step"]).collect::<Vec<_>>(), [1, 2]);
    assert!(
        events[1]["policy"] == "auth"
            && events[1]["subject"] == OFFICE
            && events[1]["end"].is_string()
    );

    drop((first, second));
    let restarted = world.serve(&settings).await;
    assert!(restarted.client(OFFICE).try_password(ANA, PASSWORD).await.retry_after() > 3000);
    assert_eq!(restarted.hashes().await, 0);
}

#[tokio::test]
async fn every_kind_of_lock_outlives_the_loss_of_every_process_and_of_rediss_data() {
    let (mut world, server) = World::with_server(&[("ACCOUNT_LIMIT", "1/1h")]).await;
    let laptop = server.client(OFFICE).signed_in(ANA).await;
    laptop.guess(ANA, 10).await;
    server.stranger().guess(NOBODY, 1).await;
    world.limits("block --for 1h --ip 198.51.100.1", &[]).await;
    drop(server);
    world.redis.restart_empty().await.unwrap();

    let server = world.serve(&[("API_OUTAGE", "limit_locally")]).await;
    laptop
        .on(&server)
        .moved_to(&fresh_ip())
        .try_password(ANA, PASSWORD)
        .await
        .assert(429, "this browser");
    server.client(OFFICE).try_password(ANA, PASSWORD).await.assert(429, "your network");
    server.stranger().try_password(NOBODY, PASSWORD).await.assert(429, "this email");
    assert_eq!((server.client(HOME).call_api().await.status, server.hashes().await), (429, 0));
}

#[tokio::test]
async fn neither_a_stale_instance_nor_an_old_snapshot_undoes_an_unlock() {
    let (mut world, mut stale) = World::with_server(&[]).await;
    stale.client(OFFICE).lock_the_address().await;
    world.limits("block --for 24h --ip 203.0.113.7", &[]).await;
    assert_eq!(stale.client(OFFICE).call_api().await.status, 429);
    world.redis.expect_ok(&["SAVE"]).await.unwrap();

    stale.signal(chaos::Signal::STOP);
    world.limits("unlock --ip 203.0.113.7", &[]).await;
    world.redis.restart_from_disk().await.unwrap();
    stale.signal(chaos::Signal::CONT);

    let newcomer = world.serve(&[]).await;
    let office = newcomer.client(OFFICE);
    assert_eq!((office.sign_in(ANA).await, office.call_api().await.status), (303, 200));
    stale.until_login_page_is(OFFICE, 200).await;
    // Each key follows by itself, and this one's refusal may be remembered for a second.
    until("the API follows", async || stale.client(OFFICE).call_api().await.status == 200).await;
}

#[tokio::test]
async fn a_lock_that_cannot_be_written_holds_and_is_written_later() {
    let (world, server) = World::with_server(IN_MEMORY).await;
    world.db.execute("ALTER TABLE catraca_rate_locks RENAME TO elsewhere").await;
    server.client(OFFICE).lock_the_address().await;
    assert_eq!(server.client(OFFICE).sign_in(ANA).await, 429);

    world.db.execute("ALTER TABLE elsewhere RENAME TO catraca_rate_locks").await;
    until("it is written", async || world.db.count("catraca_rate_locks").await == 1).await;
    assert_eq!(world.serve(IN_MEMORY).await.client(OFFICE).sign_in(ANA).await, 429);
}

#[tokio::test]
async fn locks_that_start_at_once_on_two_instances_all_reach_a_third() {
    let settings = [IN_MEMORY[0], ("AUTH_LIMIT", "1/15m"), ("ACCOUNT_LIMIT", "off")];
    let (world, follower) = World::with_server(&settings).await;
    let writers = [world.serve(&settings).await, world.serve(&settings).await];
    let addresses: Vec<_> = (0..60).map(|_| fresh_ip()).collect();
    let guesses = addresses.iter().zip(writers.iter().cycle());
    futures_util::future::join_all(
        guesses.map(async |(ip, server)| server.client(ip).guess(ANA, 1).await),
    )
    .await;
    for ip in &addresses {
        follower.until_login_page_is(ip, 429).await;
    }
}

/// SQL that locks `192.0.2.HOST` for each of `hosts`, in rows that count up from `first_number`.
fn lock_rows(first_number: usize, hosts: &[u8]) -> String {
    let row = |(number, host)| {
        let ip = format!("192.0.2.{host}");
        let record = json!({
            "format": "l1", "policy": "auth", "id": ip, "subject": ip, "expires": 4e12 as u64,
            "locks": [{ "began": 17e11 as u64, "ends": 39e11 as u64, "step": 1 }],
        });
        format!(
            "INSERT INTO catraca_rate_locks VALUES ({number}, 'auth', '{ip}', '', '{record}', 4000000000000);"
        )
    };
    (first_number..).zip(hosts).map(row).collect()
}

/// The instance has read rows 1 to 3, and the dump has only row 1. Host 9 is locked after the restore.
#[tokio::test]
async fn a_restored_dump_is_followed_whichever_row_numbers_are_used_again() {
    let case = async |written_since: &[u8]| {
        let (world, server) = World::with_server(IN_MEMORY).await;
        world.db.execute(&lock_rows(1, &[1, 2, 3])).await;
        server.until_login_page_is("192.0.2.3", 429).await;
        let restore = format!(
            "DELETE FROM catraca_rate_locks WHERE number > 1; {}",
            lock_rows(2, written_since)
        );
        world.db.execute(&format!("BEGIN; {restore} COMMIT")).await;
        for host in [9, 1, 2, 3] {
            server.until_login_page_is(&format!("192.0.2.{host}"), 429).await;
        }
    };
    // In the last case, a write that is tried again puts the same lock into row 3 as before.
    tokio::join!(case(&[9]), case(&[4, 9]), case(&[9, 4, 5]), case(&[9, 3]));
}

/// Also the fixture of the format `l1` in this table.
#[tokio::test]
async fn a_hundred_thousand_locks_are_loaded_before_the_first_request_and_expired_rows_go() {
    let world = World::new().await;
    world.db.execute(
        r#"WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 100009),
                ips (i, ip) AS (SELECT i, '10.' || (i / 65536) || '.' || (i / 256 % 256) || '.' || (i % 256) FROM n)
           INSERT INTO catraca_rate_locks (number, policy, key, target, record, expires_at)
           SELECT i + 1, 'auth', ip, '',
                  '{"format":"l1","policy":"auth","id":"' || ip || '","subject":"' || ip ||
                  '","expires":4000000000000,"locks":[{"began":1700000000000,"ends":3900000000000,"step":1}]}',
                  CASE WHEN i < 10 THEN 1 ELSE 4000000000000 END
           FROM ips"#,
    ).await;

    let started = std::time::Instant::now();
    let server = world.serve(IN_MEMORY).await;
    println!("it was ready after {:?}", started.elapsed());
    for ip in ["10.0.0.10", "10.1.134.169"] {
        assert_eq!(server.client(ip).sign_in(ANA).await, 429);
    }
    assert_eq!(server.client(OFFICE).guess(ANA, 9).await, [401; 9]);
    until("the expired rows are gone", async || {
        world.db.count("catraca_rate_locks").await == 100_000
    })
    .await;
}
