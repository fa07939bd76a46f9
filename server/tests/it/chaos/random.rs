//! A seeded schedule of faults. `SEED` plays one again, and `CHAOS_FAULTS` makes it longer.

use std::{env, time::Duration};

use chaos::{Link, Proxy, Redis};
use fastrand::Rng;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{fleet::redis_timeout, traffic::Traffic};
use crate::support::*;

const LIMIT: u64 = 10;

#[tokio::test]
async fn no_schedule_of_faults_gives_an_address_more_than_the_limit_on_each_process() {
    Database::postgres_address();
    let mut rng = Rng::with_seed(chaos::seed());
    let faults = env::var("CHAOS_FAULTS").map_or(8, |faults| faults.parse().unwrap());
    let mut world = World::new().await;
    let proxy = Proxy::start(world.redis.address()).await.unwrap();
    let (url, timeout, limit) =
        (format!("redis://{}", proxy.address()), redis_timeout(), format!("{LIMIT}/1d"));
    let settings = [
        ("REDIS_URL", url.as_str()),
        ("REDIS_TIMEOUT", &timeout),
        ("AUTH_LIMIT", &limit),
        ("AUTH_LOCKOUT", "1d"),
        ("ACCOUNT_LIMIT", "off"),
        ("SIGNUP_LIMIT", "off"),
    ];
    let servers = [world.serve(&settings).await, world.serve(&settings).await];
    let traffic = Traffic::start(&servers, false);

    let (done, guesser) = (CancellationToken::new(), rng.fork());
    let schedule = async {
        for _ in 0..faults {
            strike_and_heal(&mut rng, &mut world.redis, &proxy).await;
        }
        done.cancel();
    };
    let ((), hashes) = tokio::join!(schedule, guess_until(&done, &servers, guesser));
    traffic.finish(&world).await;

    let bound = LIMIT * servers.len() as u64;
    println!("hashes for each address, of at most {bound}: {hashes:?}");
    assert!(!hashes.is_empty() && hashes.iter().all(|hashes| (1..=bound).contains(hashes)));
}

/// Returns whether Redis may have lost data.
pub async fn strike_and_heal(rng: &mut Rng, redis: &mut Redis, proxy: &Proxy) -> bool {
    let [calm, lasts] = [(); 2].map(|()| Duration::from_millis(rng.u64(..2000)));
    let fault = rng.u8(..8);
    sleep(calm).await;
    match fault {
        0 => redis.kill(),
        1 => {
            // Without the pause, the snapshot could hold a reservation that is settled just after it.
            redis.expect_ok(&["CLIENT", "PAUSE", "10000", "WRITE"]).await.unwrap();
            redis.expect_ok(&["SAVE"]).await.unwrap();
            redis.kill();
        }
        2 => redis.freeze().unwrap(),
        3 => redis.set_memory_full(true).await.unwrap(),
        4 => redis.set_read_only(true).await.unwrap(),
        5 => proxy.set(Link::Cut),
        6 => proxy.set(Link::Swallow),
        _ => proxy.set(Link::Delay(Duration::from_millis(rng.u64(..600)))),
    }
    sleep(lasts).await;
    match fault {
        0 => redis.restart_empty().await.unwrap(),
        1 => redis.restart_from_disk().await.unwrap(),
        2 => redis.thaw().unwrap(),
        3 => redis.set_memory_full(false).await.unwrap(),
        4 => redis.set_read_only(false).await.unwrap(),
        _ => proxy.set(Link::Open),
    }
    fault <= 1
}

/// Guesses from a growing crowd of addresses, and returns how many hashes each has caused.
async fn guess_until(done: &CancellationToken, servers: &[Server], mut rng: Rng) -> Vec<u64> {
    let mut crowd: Vec<(String, u64)> = Vec::new();
    for turn in (0..).take_while(|_| !done.is_cancelled()) {
        // Mostly the newest address, to use its guesses up; else an old one, whose lock must hold.
        let is_newcomer = turn % 40 == 0;
        if is_newcomer {
            crowd.push((fresh_ip(), 0));
        }
        let index =
            if is_newcomer || rng.u8(..4) > 0 { crowd.len() - 1 } else { rng.usize(..crowd.len()) };
        let ((ip, hashes), server) = (&mut crowd[index], rng.choice(servers).unwrap());
        let before = server.hashes().await;
        let status = server.client(ip).guess(ANA, 1).await[0];
        assert!(status == 401 || status == 429, "{status}");
        *hashes += server.hashes().await - before;
    }
    crowd.into_iter().map(|(_, hashes)| hashes).collect()
}
