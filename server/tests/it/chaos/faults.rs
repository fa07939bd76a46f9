use std::time::Duration;

use chaos::{Cluster, Link, Proxy, Redis, Sentinel, Setup};

use super::fleet::{Fleet, is_metered};
use crate::support::*;

async fn story(strike: impl AsyncFnOnce(&mut Redis), heal: impl AsyncFnOnce(&mut Redis)) {
    let world = World::new().await;
    world.redis.expect_ok(&["SAVE"]).await.unwrap();
    let url = world.redis.url();
    let mut fleet = Fleet::start(world, &url).await;
    strike(&mut fleet.world.redis).await;
    fleet.check_outage().await;
    heal(&mut fleet.world.redis).await;
    fleet.check_recovery().await;
}

async fn story_of_a_link(fault: Link) {
    let world = World::new().await;
    let proxy = Proxy::start(world.redis.address()).await.unwrap();
    let fleet = Fleet::start(world, &format!("redis://{}", proxy.address())).await;
    proxy.set(fault);
    fleet.check_outage().await;
    proxy.set(Link::Open);
    fleet.check_recovery().await;
}

#[tokio::test]
async fn killed_then_restarted_empty() {
    story(async |redis| redis.kill(), async |redis| redis.restart_empty().await.unwrap()).await;
}

#[tokio::test]
async fn killed_then_restarted_from_an_old_snapshot() {
    story(async |redis| redis.kill(), async |redis| redis.restart_from_disk().await.unwrap()).await;
}

#[tokio::test]
async fn frozen_then_thawed() {
    story(async |redis| redis.freeze().unwrap(), async |redis| redis.thaw().unwrap()).await;
}

#[tokio::test]
async fn out_of_memory() {
    let set = |full| async move |redis: &mut Redis| redis.set_memory_full(full).await.unwrap();
    story(set(true), set(false)).await;
}

#[tokio::test]
async fn read_only() {
    let set =
        |read_only| async move |redis: &mut Redis| redis.set_read_only(read_only).await.unwrap();
    story(set(true), set(false)).await;
}

#[tokio::test]
async fn link_cut() {
    story_of_a_link(Link::Cut).await;
}

#[tokio::test]
async fn link_swallows_traffic() {
    story_of_a_link(Link::Swallow).await;
}

#[tokio::test]
async fn link_too_slow() {
    story_of_a_link(Link::Delay(Duration::from_secs(1))).await;
}

#[tokio::test]
async fn cluster_shard_lost() {
    let setup = Setup::default().config("cluster-require-full-coverage no");
    let (mut cluster, world) = (Cluster::start_with(setup).await.unwrap(), World::new().await);
    let settings = [("REDIS_URL", &*cluster.url()), ("API_LIMIT", "3/1h")];
    let servers = [world.serve(&settings).await, world.serve(&settings).await];
    let lost_shard = cluster.shards[1].address().to_string();
    cluster.shards[1].kill();
    for server in &servers {
        assert_eq!(server.event("store_down").await["shard"], lost_shard);
        assert_eq!(server.metric("breaker_open", &[]).await, 1);
        server.stranger().get("/readyz").await.assert(200, "degraded");
    }

    let ips: Vec<_> = (1..=9).map(|n| format!("203.0.113.{n}")).collect();
    let mut served = Vec::new();
    for ip in &ips {
        let mut statuses = Vec::new();
        for server in servers.iter().cycle().take(5) {
            statuses.push(server.client(ip).call_api().await.status);
        }
        served.push(count(&statuses, 200));
    }
    assert!(served.contains(&3) && served.contains(&5), "{served:?}");

    cluster.shards[1].restart_empty().await.unwrap();
    for server in &servers {
        assert_eq!(server.event("store_up").await["shard"], lost_shard);
        assert_eq!(server.events("store_down").len(), 1);
        assert_eq!(server.metric("breaker_open", &[]).await, 0);
    }
    for (ip, served) in ips.iter().zip(served) {
        let was_lost = cluster.shard_of(&format!("catraca:r2:api:{ip}")).await == 1;
        assert_eq!(served, if was_lost { 5 } else { 3 }, "{ip}");
    }
}

/// It heals by itself, so the breaker may or may not have time to open.
#[tokio::test]
async fn sentinel_failover() {
    let mut deployment = Sentinel::start().await.unwrap();
    let fleet = Fleet::start(World::new().await, &deployment.url()).await;
    deployment.first.kill();
    fleet.spend_the_last_three().await;
    deployment.failed_over().await.unwrap();
    let promoted = std::time::Instant::now();
    for server in &fleet.servers {
        is_metered(server).await;
        until("it has written back", async || {
            server.events("store_up").len() == server.events("store_down").len()
        })
        .await;
    }
    println!("limits were exact again {:?} after Redis's return", promoted.elapsed());
    fleet.check_that_locks_spread().await;
    fleet.check_aftermath(0..=1).await;
}

#[tokio::test]
async fn absent_at_start_up() {
    let mut world = World::new().await;
    world.redis.kill();
    let server = world.serve(&[]).await;
    assert_eq!(server.stranger().call_api().await.status, 200);
    server.client(OFFICE).lock_the_address().await;
    server.event("store_down").await;
    assert_eq!(world.serve(&[]).await.client(OFFICE).sign_in(ANA).await, 429);

    world.redis.restart_empty().await.unwrap();
    server.event("store_up").await;
    assert_eq!(world.serve(&[]).await.client(OFFICE).sign_in(ANA).await, 429);
}

#[tokio::test]
async fn a_short_fault_is_told_as_degraded_and_not_as_down() {
    let (mut world, server) = World::with_server(&[("REDIS_TIMEOUT", "2s")]).await;
    is_metered(&server).await;
    world.redis.freeze().unwrap();
    let call = server.stranger().call_api().await;
    world.redis.thaw().unwrap();

    assert_eq!((call.status, call.header("ratelimit")), (200, None));
    assert_eq!(server.event("store_degraded").await["unmetered"], "api=1");
    is_metered(&server).await;
    assert!(server.events("store_down").is_empty());
}
