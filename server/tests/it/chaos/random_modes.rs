//! The seeded schedule of faults again, with drawn outage modes and with restarts.

use std::{env, time::Duration};

use chaos::Proxy;
use fastrand::Rng;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{fleet::redis_timeout, random::strike_and_heal};
use crate::support::*;

const LIMIT: u64 = 6;
const MODES: [&str; 4] = ["allow", "limit_locally", "share", "refuse"];

/// What one address has been given on one surface.
#[derive(Clone, Debug, Default)]
struct Admitted {
    through_redis: u64,
    /// By process.
    without_redis: Vec<u64>,
}

struct Address {
    ip: String,
    guesses: Admitted,
    calls: Admitted,
    locked_at: Option<Instant>,
}

impl Admitted {
    /// Counts what `request` adds to the server's own tally of allowed decisions.
    async fn count<T>(
        &mut self,
        (process, server): &(usize, Server),
        policy: &str,
        request: impl Future<Output = T>,
    ) -> T {
        let policy = format!(r#""{policy}""#);
        let allowed = async || {
            let all = server.metric("decisions_total", &[&policy, "allowed"]).await;
            (all, server.metric("decisions_total", &[&policy, "allowed", "redis"]).await)
        };
        let (before, answer, after) = (allowed().await, request.await, allowed().await);
        self.through_redis += after.1 - before.1;
        self.without_redis.resize(self.without_redis.len().max(process + 1), 0);
        self.without_redis[*process] += (after.0 - after.1) - (before.0 - before.1);
        answer
    }

    /// Redis admits one limit, and one more each time that it has lost its data.
    fn assert_bound(&self, mode: &str, losses: u64) {
        let for_each_process = match mode {
            "allow" => u64::MAX,
            "limit_locally" => LIMIT,
            "share" => LIMIT / 2,
            _ => 0,
        };
        assert!(self.through_redis <= LIMIT * (1 + losses), "{mode}: {self:?}");
        assert!(
            self.without_redis.iter().all(|alone| *alone <= for_each_process),
            "{mode}: {self:?}"
        );
    }
}

/// Every mode is drawn once for auth and once for the API.
#[tokio::test]
async fn no_schedule_of_faults_and_restarts_passes_a_modes_bound_or_loses_a_lock() {
    Database::postgres_address();
    let mut rng = Rng::with_seed(chaos::seed());
    let mut api_modes = MODES;
    rng.shuffle(&mut api_modes);
    for modes in MODES.into_iter().zip(api_modes) {
        play(&mut rng, modes).await;
    }
}

async fn play(rng: &mut Rng, (auth_mode, api_mode): (&str, &str)) {
    let faults = env::var("CHAOS_FAULTS").map_or(8, |faults| faults.parse().unwrap()) / 2;
    let (world, mut redis) = (World::new().await, chaos::Redis::start().await.unwrap());
    let proxy = Proxy::start(redis.address()).await.unwrap();
    let (url, timeout, limit) =
        (format!("redis://{}", proxy.address()), redis_timeout(), format!("{LIMIT}/1d"));
    let settings = [
        ("REDIS_URL", url.as_str()),
        ("REDIS_TIMEOUT", &timeout),
        ("AUTH_LIMIT", &limit),
        ("AUTH_LOCKOUT", "1d"),
        ("ACCOUNT_LIMIT", "off"),
        ("API_LIMIT", &limit),
        ("AUTH_OUTAGE", auth_mode),
        ("API_OUTAGE", api_mode),
        ("INSTANCES", "2"),
    ];
    let mut servers = [(0, world.serve(&settings).await), (1, world.serve(&settings).await)];
    let (done, mut schedule_rng, mut losses) = (CancellationToken::new(), rng.fork(), 0);
    let schedule = async {
        for _ in 0..faults {
            losses += u64::from(strike_and_heal(&mut schedule_rng, &mut redis, &proxy).await);
        }
        done.cancel();
    };

    let mut crowd: Vec<Address> = Vec::new();
    let traffic = async {
        let mut processes = servers.len();
        for turn in (0..).take_while(|_| !done.is_cancelled()) {
            if turn % 25 == 0 {
                crowd.push(Address {
                    ip: fresh_ip(),
                    guesses: Admitted::default(),
                    calls: Admitted::default(),
                    locked_at: None,
                });
            }
            if rng.u8(..30) == 0 {
                servers[rng.usize(..2)] = (processes, world.serve(&settings).await);
                processes += 1;
            }
            let index = if rng.u8(..4) > 0 { crowd.len() - 1 } else { rng.usize(..crowd.len()) };
            let (address, server) = (&mut crowd[index], &servers[rng.usize(..2)]);
            let (client, hashes) = (server.1.client(&address.ip), server.1.hashes().await);
            let must_know =
                address.locked_at.is_some_and(|at| at.elapsed() > Duration::from_secs(2));
            let records = world.db.count("locks").await;

            let status = address.guesses.count(server, "auth", client.guess(ANA, 1)).await[0];
            // A process that is killed in an outage leaves the reservations that it had yet to release.
            let met_a_reservation = processes > servers.len()
                && server.1.metric("decisions_total", &["busy", "redis"]).await > 0;
            let may_be_unavailable = auth_mode == "refuse" || met_a_reservation;
            assert!(
                matches!((status, may_be_unavailable), (401 | 429, _) | (503, true)),
                "{status}"
            );
            assert!(!must_know || (status, server.1.hashes().await) == (429, hashes));
            if world.db.count("locks").await > records {
                address.locked_at.get_or_insert(Instant::now());
            }
            address.calls.count(server, "api", client.call_api()).await;
        }
    };
    tokio::join!(schedule, traffic);

    let locked = crowd.iter().filter(|address| address.locked_at.is_some()).count();
    println!("auth {auth_mode}, api {api_mode}: {} addresses, {locked} locked", crowd.len());
    for address in crowd {
        address.guesses.assert_bound(auth_mode, losses);
        address.calls.assert_bound(api_mode, losses);
    }
}
