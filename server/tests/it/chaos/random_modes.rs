//! The seeded schedule of faults again, with drawn outage modes and with restarts.

use std::{env, ops::Range, time::Duration};

use chaos::Proxy;
use fastrand::Rng;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    fleet::redis_timeout,
    random::{Fault, strike_and_heal},
};
use crate::support::*;

const LIMIT: u64 = 6;
const MODES: [&str; 4] = ["allow", "limit_locally", "share", "refuse"];

/// What one address has been given on one surface.
#[derive(Clone, Debug, Default)]
struct Admitted {
    /// When each request that Redis admitted was in progress.
    through_redis: Vec<Range<Instant>>,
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
            let by_redis = server.metric("decisions_total", &[&policy, "allowed", "redis"]).await;
            (by_redis, all - by_redis)
        };
        let (by_redis_before, alone_before) = allowed().await;
        let began = Instant::now();
        let answer = request.await;
        let time = began..Instant::now();
        let (by_redis, alone) = allowed().await;
        self.through_redis.extend((by_redis_before..by_redis).map(|_| time.clone()));
        self.without_redis.resize(self.without_redis.len().max(process + 1), 0);
        self.without_redis[*process] += alone - alone_before;
        answer
    }

    /// Forgets the requests that Redis admitted and that were in progress during a fault.
    fn forget_those_during(&mut self, faults: &[Fault]) {
        for fault in faults {
            self.through_redis
                .retain(|request| request.end < fault.time.start || request.start > fault.time.end);
        }
    }

    /// Redis admits one limit, and one more each time that it has lost its data.
    fn assert_bound(&self, mode: &str, faults: &[Fault]) {
        let losses = faults.iter().filter(|fault| fault.may_have_lost_data).count() as u64;
        let for_each_process = match mode {
            "allow" => u64::MAX,
            "limit_locally" => LIMIT,
            "share" => LIMIT / 2,
            _ => 0,
        };
        assert!(self.through_redis.len() as u64 <= LIMIT * (1 + losses), "{mode}: {self:?}");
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
    // This runs once for each mode, so it has half as many faults as the test in random.rs.
    let fault_count = env::var("CHAOS_FAULTS").map_or(8, |faults| faults.parse().unwrap()) / 2;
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
        ("AUTH_STORE", "redis"),
        ("API_STORE", "redis"),
        ("AUTH_OUTAGE", auth_mode),
        ("API_OUTAGE", api_mode),
        ("INSTANCES", "2"),
    ];
    let mut servers = [(0, world.serve(&settings).await), (1, world.serve(&settings).await)];
    let done = CancellationToken::new();
    let mut schedule_rng = rng.fork();
    let mut faults = Vec::new();
    let schedule = async {
        for _ in 0..fault_count {
            faults.push(strike_and_heal(&mut schedule_rng, &mut redis, &proxy).await);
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
            let lock_has_spread =
                address.locked_at.is_some_and(|at| at.elapsed() > Duration::from_secs(2));
            let records = world.db.count("catraca_rate_locks").await;

            let status = address.guesses.count(server, "auth", client.guess(ANA, 1)).await[0];
            // A process that is killed in an outage leaves the reservations that it had yet to release.
            let has_restarted = processes > servers.len();
            let has_met_a_reservation =
                has_restarted && server.1.metric("decisions_total", &["busy", "redis"]).await > 0;
            let may_be_unavailable = auth_mode == "refuse" || has_met_a_reservation;
            assert!(
                matches!((status, may_be_unavailable), (401 | 429, _) | (503, true)),
                "{status}"
            );
            if lock_has_spread {
                assert_eq!(status, 429, "a lock was lost");
                assert_eq!(server.1.hashes().await, hashes, "a locked address caused a hash");
            }
            if world.db.count("catraca_rate_locks").await > records {
                address.locked_at.get_or_insert(Instant::now());
            }
            address.calls.count(server, "api", client.call_api()).await;
        }
    };
    tokio::join!(schedule, traffic);

    let locked = crowd.iter().filter(|address| address.locked_at.is_some()).count();
    println!("auth {auth_mode}, api {api_mode}: {} addresses, {locked} locked", crowd.len());
    for mut address in crowd {
        // A guess takes two calls: one reserves a point, and one counts the failure after the password
        // check. If a fault comes between them, Redis has admitted a guess that it may never count.
        // That holds in every mode, since a process can be killed before it writes its counts back.
        address.guesses.forget_those_during(&faults);
        address.guesses.assert_bound(auth_mode, &faults);
        address.calls.assert_bound(api_mode, &faults);
    }
}
