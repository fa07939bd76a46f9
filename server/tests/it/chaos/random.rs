//! A seeded schedule of faults. `SEED` plays one again, and `CHAOS_FAULTS` makes it longer.

use std::{env, ops::Range, time::Duration};

use chaos::{Link, Proxy, Redis};
use fastrand::Rng;
use strum::VariantArray;
use tokio::time::{Instant, sleep};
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
        ("AUTH_STORE", "redis"),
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

#[derive(Clone, Copy, VariantArray)]
enum Kind {
    Killed,
    KilledAfterSaving,
    Frozen,
    Full,
    ReadOnly,
    LinkCut,
    LinkSilent,
    LinkSlow,
}

/// A fault that has healed.
pub struct Fault {
    pub time: Range<Instant>,
    pub may_have_lost_data: bool,
}

pub async fn strike_and_heal(rng: &mut Rng, redis: &mut Redis, proxy: &Proxy) -> Fault {
    let pause = Duration::from_millis(rng.u64(..2000));
    let length = Duration::from_millis(rng.u64(..2000));
    let kind = Kind::VARIANTS[usize::from(rng.u8(..Kind::VARIANTS.len() as u8))];
    sleep(pause).await;
    let began = Instant::now();
    match kind {
        Kind::Killed => redis.kill(),
        Kind::KilledAfterSaving => {
            // Writes stop first, or a reservation could be settled after the snapshot has saved it.
            redis.expect_ok(&["CLIENT", "PAUSE", "10000", "WRITE"]).await.unwrap();
            redis.expect_ok(&["SAVE"]).await.unwrap();
            redis.kill();
        }
        Kind::Frozen => redis.freeze().unwrap(),
        Kind::Full => redis.set_memory_full(true).await.unwrap(),
        Kind::ReadOnly => redis.set_read_only(true).await.unwrap(),
        Kind::LinkCut => proxy.set(Link::Cut),
        Kind::LinkSilent => proxy.set(Link::Swallow),
        Kind::LinkSlow => proxy.set(Link::Delay(Duration::from_millis(rng.u64(..600)))),
    }
    sleep(length).await;
    match kind {
        Kind::Killed => redis.restart_empty().await.unwrap(),
        Kind::KilledAfterSaving => redis.restart_from_disk().await.unwrap(),
        Kind::Frozen => redis.thaw().unwrap(),
        Kind::Full => redis.set_memory_full(false).await.unwrap(),
        Kind::ReadOnly => redis.set_read_only(false).await.unwrap(),
        Kind::LinkCut | Kind::LinkSilent | Kind::LinkSlow => proxy.set(Link::Open),
    }
    let may_have_lost_data = matches!(kind, Kind::Killed | Kind::KilledAfterSaving);
    Fault { time: began..Instant::now(), may_have_lost_data }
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
