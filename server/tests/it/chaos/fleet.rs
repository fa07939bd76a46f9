//! The story that every fault is put through, in three acts.

use std::{
    env,
    time::{Duration, Instant},
};

use super::traffic::Traffic;
use crate::support::*;

const LOCKED: &str = "203.0.113.1";
const SEVEN_SPENT: &str = "203.0.113.2";
const OVER_API_LIMIT: &str = "203.0.113.3";
/// Locked on the first server alone, so the second can know of them only through the database.
const LOCKED_BEFORE: &str = "203.0.113.4";
const LOCKED_DURING: &str = "203.0.113.5";
const API_LIMIT: usize = 20;

pub struct Fleet {
    pub world: World,
    pub servers: [Server; 2],
    redis_url: String,
    axiom: Axiom,
    traffic: Traffic,
    over_mail_limit: Client,
}

/// Twice the default, so that a busy machine is not taken for a fault.
pub fn redis_timeout() -> String {
    env::var("REDIS_TIMEOUT").unwrap_or("500ms".into())
}

/// Waits until the server's decisions come from Redis.
pub async fn is_metered(server: &Server) {
    until("Redis is in use", async || {
        server.stranger().call_api().await.header("ratelimit").is_some()
    })
    .await;
}

async fn serve(world: &World, redis_url: &str, axiom: &Axiom) -> Server {
    let server = serve_at_once(world, redis_url, axiom).await;
    is_metered(&server).await;
    server
}

async fn serve_at_once(world: &World, redis_url: &str, axiom: &Axiom) -> Server {
    let ([url, token], timeout, limit) =
        (axiom.settings(), redis_timeout(), format!("{API_LIMIT}/1h"));
    let redis = [("REDIS_URL", redis_url), ("REDIS_TIMEOUT", &timeout)];
    // The traffic signs up and guesses far more than people would.
    let limits =
        [("API_LIMIT", limit.as_str()), ("SIGNUP_LIMIT", "off"), ("ACCOUNT_LIMIT", "99/1h")];
    world.serve(&[&[url, token][..], &redis, &limits].concat()).await
}

impl Fleet {
    /// Before the fault: one key of each kind is at its limit, and traffic flows.
    pub async fn start(world: World, redis_url: &str) -> Self {
        Database::postgres_address();
        world.add_user(BRUNO).await;
        let axiom = Axiom::start().await;
        let servers =
            [serve(&world, redis_url, &axiom).await, serve(&world, redis_url, &axiom).await];
        let [first, second] = &servers;

        first.client(LOCKED).lock_the_address().await;
        assert_eq!(second.client(LOCKED).get("/login").await.status, 429);
        first.client(LOCKED_BEFORE).lock_the_address().await;
        assert_eq!(first.client(SEVEN_SPENT).guess(ANA, 7).await, [401; 7]);
        assert_eq!(served(&servers, OVER_API_LIMIT).await, API_LIMIT);
        let over_mail_limit = first.stranger().authorised(ANA).await;
        for status in [202, 202, 202, 202, 202, 429] {
            assert_eq!(over_mail_limit.send_note("Before").await.status, status);
        }
        let traffic = Traffic::start(&servers, true);
        Self { world, servers, redis_url: redis_url.into(), axiom, traffic, over_mail_limit }
    }

    /// During the fault: API and mail pass, and auth goes on from what each instance last knew.
    pub async fn check_outage(&self) {
        for server in &self.servers {
            let alert = server.event("store_down").await;
            assert_eq!(alert["level"], "ERROR");
            assert!(
                alert["policies"]
                    .as_str()
                    .unwrap()
                    .contains("auth=limit_locally email=allow api=allow")
            );
            assert_eq!(server.metric("breaker_open", &[]).await, 1);
            server.stranger().get("/readyz").await.assert(200, "degraded");

            let call = server.client(OVER_API_LIMIT).call_api().await;
            assert_eq!(
                (call.status, call.header("ratelimit"), call.header("x-ratelimit-remaining")),
                (200, None, None)
            );
            assert_eq!(self.over_mail_limit.on(server).send_note("During").await.status, 202);
            assert_eq!(server.client(LOCKED).sign_in(ANA).await, 429);
            nobody_waits_for_redis(server).await;
            for (policy, source) in
                [("api", "unmetered"), ("email", "unmetered"), ("auth", "local")]
            {
                assert!(server.metric("decisions_total", &[policy, source]).await > 0, "{policy}");
            }
        }
        self.spend_the_last_three().await;
        self.world.mail("During", 2).await;
        self.check_that_locks_spread().await;
    }

    /// A lock made on one server gives no guess on the other, or on one that starts now.
    pub async fn check_that_locks_spread(&self) {
        let [first, second] = &self.servers;
        first.client(LOCKED_DURING).lock_the_address().await;
        // Asking whether it knows yet could teach it, so the promised time is simply let pass.
        let promised_time = tokio::time::sleep(Duration::from_secs(2));
        let newcomer = serve_at_once(&self.world, &self.redis_url, &self.axiom).await;
        promised_time.await;
        for server in [&newcomer, second] {
            for ip in [LOCKED_BEFORE, LOCKED_DURING] {
                assert_eq!(server.client(ip).sign_in(ANA).await, 429, "{ip}");
            }
        }
        assert_eq!(newcomer.hashes().await, 0);
    }

    pub async fn spend_the_last_three(&self) {
        assert_eq!(self.servers[0].client(SEVEN_SPENT).guess(ANA, 4).await, [401, 401, 429, 429]);
    }

    /// After a fault that opened the breaker.
    pub async fn check_recovery(self) {
        let healed = Instant::now();
        for server in &self.servers {
            server.event("store_up").await;
        }
        println!("limits were exact again {:?} after Redis's return", healed.elapsed());
        self.check_aftermath(1..=1).await;
    }

    /// After any fault: limits are exact, no lock is lost, and each outage was told once.
    pub async fn check_aftermath(mut self, outages: std::ops::RangeInclusive<usize>) {
        assert_eq!(served(&self.servers, &fresh_ip()).await, API_LIMIT);
        let newcomer = serve(&self.world, &self.redis_url, &self.axiom).await;
        for ip in [LOCKED, SEVEN_SPENT] {
            assert_eq!(newcomer.client(ip).sign_in(ANA).await, 429, "{ip}");
        }
        assert_eq!(newcomer.hashes().await, 0);
        println!("the slowest request took {:?}", self.traffic.finish(&self.world).await);

        for server in &mut self.servers {
            assert_eq!(server.metric("breaker_open", &[]).await, 0);
            server.stop().await;
            let events = server.all_events();
            let names = events.iter().map(|event| event["event"].as_str().unwrap());
            let turns: Vec<_> =
                names.filter(|name| ["store_down", "store_up"].contains(name)).collect();
            assert!(outages.contains(&(turns.len() / 2)), "{turns:?}");
            assert_eq!(turns, ["store_down", "store_up"].repeat(turns.len() / 2));
            for name in ["store_down", "store_up"] {
                let shipped = self.axiom.events(name);
                let own = shipped.iter().filter(|event| event["instance"] == events[0]["instance"]);
                assert_eq!(own.count(), turns.len() / 2, "{name}");
            }
        }
    }
}

/// How many API calls one address gets, from both servers together.
async fn served(servers: &[Server], ip: &str) -> usize {
    let mut statuses = Vec::new();
    for server in servers.iter().cycle().take(API_LIMIT + 4) {
        statuses.push(server.client(ip).call_api().await.status);
    }
    assert_eq!(count(&statuses, 200) + count(&statuses, 429), statuses.len());
    count(&statuses, 200)
}

/// Once the calls that the fault caught have ended, requests make none.
async fn nobody_waits_for_redis(server: &Server) {
    let makes_no_call = async || {
        let before = server.metric("store_call_seconds_count", &[]).await;
        server.stranger().call_api().await;
        server.stranger().get("/").await;
        before > 0 && server.metric("store_call_seconds_count", &[]).await == before
    };
    until("requests leave Redis alone", makes_no_call).await;
}
