//! The law of counts on PostgreSQL: while it keeps its data, each call counts at most once, and a count
//! lacks only calls whose reply was lost or whose instance died.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use chaos::{Link, Proxy, Signal};
use futures_util::future::join_all;

use super::postgres::Postgres;
use crate::support::*;

const LIMIT: u64 = 1_000_000;
const CALLERS_ON_EACH: u64 = 4;

async fn start(world: &World, address: &Proxy) -> Server {
    let url = world.db.url_at(address.address());
    world
        .serve(&[
            ("DATABASE_URL", &url),
            ("DATABASE_TIMEOUT", "1s"),
            ("REDIS_URL", ""),
            ("API_LIMIT", &format!("{LIMIT}/1h")),
            ("API_OUTAGE", "limit_locally"),
        ])
        .await
}

/// The count of `ip` in the database, as a new instance finds it.
async fn counted(world: &World, address: &Proxy, ip: &str) -> u64 {
    let server = start(world, address).await;
    let reply = server.client(ip).call_api().await;
    server.assert_nothing_fell_back().await;
    LIMIT - 1 - reply.header("x-ratelimit-remaining").unwrap().parse::<u64>().unwrap()
}

async fn call_each(servers: &[Server], ip: &str, times: usize) {
    for server in servers.iter().cycle().take(times * servers.len()) {
        assert_eq!(server.client(ip).call_api().await.status, 200);
    }
}

/// Takes two instances through the outage that `fail` starts and `recover` ends.
///
/// `HOME` calls only while the breakers are closed before the fault, or open, so no reply of its is lost.
/// `OFFICE` calls all the time.
async fn check_the_law(
    world: &World,
    address: &Proxy,
    fail: impl Future<Output = ()>,
    recover: impl Future<Output = ()>,
) {
    let servers: [Server; 2] = tokio::join!(start(world, address), start(world, address)).into();
    let (served, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let keep_calling =
        servers.iter().cycle().take(2 * CALLERS_ON_EACH as usize).map(async |server| {
            let client = server.client(OFFICE);
            while !is_over.load(SeqCst) {
                assert_eq!(client.call_api().await.status, 200);
                served.fetch_add(1, SeqCst);
            }
        });
    let story = async {
        call_each(&servers, HOME, 10).await;
        fail.await;
        for server in &servers {
            assert_eq!(server.event("store_down").await["store"], "database");
        }
        call_each(&servers, HOME, 20).await;
        recover.await;
        for server in &servers {
            server.event("store_up").await;
        }
        call_each(&servers, HOME, 5).await;
        is_over.store(true, SeqCst);
    };
    tokio::join!(join_all(keep_calling), story);
    for mut server in servers {
        assert!(server.stop().await.success() && !server.log().contains("may lack"));
    }

    assert_eq!(counted(world, address, HOME).await, 2 * (10 + 20 + 5));
    // On each instance, only the batch that was being written when the fault came can lose its reply.
    let (served, counted) = (served.into_inner(), counted(world, address, OFFICE).await);
    assert!((served - 2 * CALLERS_ON_EACH..=served).contains(&counted), "{counted} of {served}");
}

#[tokio::test]
async fn through_a_switchover() {
    let mut old = Postgres::primary().await;
    let world = World::on(Database::on_postgres(old.address()).await).await;
    let (address, new) =
        (Proxy::start(old.address()).await.unwrap(), Postgres::standby_of(old.address()).await);
    let switch = async {
        old.stop().await;
        new.promote().await;
        old.start_as_standby_of(new.address()).await;
    };
    check_the_law(&world, &address, switch, async { address.point_to(new.address()) }).await;
}

#[tokio::test]
async fn through_a_silence() {
    let world = World::new().await;
    let address = Proxy::start(Database::postgres_address()).await.unwrap();
    let set = async |link| address.set(link);
    check_the_law(&world, &address, set(Link::Swallow), set(Link::Open)).await;
}

#[tokio::test]
async fn what_was_answered_survives_instances_that_are_killed_under_load() {
    let world = World::new().await;
    let address = Proxy::start(Database::postgres_address()).await.unwrap();
    let (served, kills) = (AtomicU64::new(0), 3);
    for _ in 0..kills {
        let mut servers: [Server; 2] =
            tokio::join!(start(&world, &address), start(&world, &address)).into();
        let clients = servers.iter().cycle().take(2 * CALLERS_ON_EACH as usize);
        let clients: Vec<_> = clients.map(|server| server.client(OFFICE)).collect();
        let until_it_dies = clients.iter().map(async |client| {
            while client.request(reqwest::Method::GET, "/api/v1/policies").send().await.is_ok() {
                served.fetch_add(1, SeqCst);
            }
        });
        // The second goes on alone for a while, so the first must have left it no locked row.
        let kill_in_turn = async {
            for server in &mut servers {
                let enough = served.load(SeqCst) + 200;
                until("more calls are served", async || served.load(SeqCst) >= enough).await;
                server.assert_nothing_fell_back().await;
                server.signal(Signal::KILL);
            }
        };
        tokio::join!(join_all(until_it_dies), kill_in_turn);
    }

    // A call that was under way may have been counted, and not answered.
    let (served, counted) = (served.into_inner(), counted(&world, &address, OFFICE).await);
    let under_way = kills * 2 * CALLERS_ON_EACH;
    assert!((served..=served + under_way).contains(&counted), "{counted} for {served}");
}
