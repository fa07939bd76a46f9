//! `catraca demo`: the real server with a temporary database, Redis and SMTP server, and with two
//! more pages: the inbox and the lab.

mod inbox;
mod lab;

use std::{
    future::ready,
    io::ErrorKind,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use anyhow::{Context, ensure};
use axum::{
    extract::{ConnectInfo, Request},
    http::{HeaderValue, StatusCode, header::HOST, uri::Authority},
    middleware::map_request,
};
use chaos::Redis;
use clap::Args;
use limiter::Health;
use sink::Sink;
use tempfile::TempDir;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Mutex,
};

use crate::{
    accounts::{Visitor, users},
    config::{DatabaseSettings, RedisSettings, RedisTimeout, ServeSettings, SiteSettings},
    http::Problem,
    limit::Person,
    server::Server,
    services::{Additions, AllServices, Services},
    support::{self, Change},
    telemetry::Telemetry,
};

const ACCOUNTS: [&str; 2] = ["ana@example.com", "bruno@example.com"];
const PASSWORD: &str = "turnstile at the old harbour";

const ADDITIONS: Additions = Additions {
    links: &[("/lab", "Lab"), ("/inbox", "Inbox")],
    featured_link: Some(("/lab", "Break Redis in the lab")),
    example_account: Some((ACCOUNTS[0], PASSWORD)),
};

#[derive(Args)]
pub struct DemoSettings {
    #[command(flatten)]
    timeout: RedisTimeout,
    #[command(flatten)]
    pub site: SiteSettings,
}

pub async fn run(settings: &DemoSettings, telemetry: &Telemetry) -> anyhow::Result<()> {
    let mut site = settings.site.clone();
    ensure!(site.listen.ip().is_loopback(), "LISTEN must be a loopback address in the demo");
    ensure!(
        site.metrics_listen.is_none_or(|address| address.ip().is_loopback()),
        "METRICS_LISTEN must be a loopback address in the demo"
    );
    site.support_contact.get_or_insert("support@example.com".into());

    let folder = TempDir::with_prefix("catraca-demo-")?;
    let sink = Arc::new(Sink::start().await?);
    let redis = match Redis::start().await {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        started => Some(started.context("cannot start redis-server")?),
    };
    let redis_url = redis.as_ref().map(Redis::url);
    let redis_timeout = settings.timeout.redis_timeout;
    let database_url = format!("sqlite://{}", folder.path().join("demo.db").display());
    let settings = ServeSettings {
        public_url: None,
        trusted_proxies: Some("127.0.0.0/8,::1".parse()?),
        client_ip_header: "X-Forwarded-For".into(),
        smtp_url: Some(format!("smtp://{}", sink.address())),
        smtp_ca_file: None,
        mail_from: None,
        database: DatabaseSettings::at(&database_url),
        redis: RedisSettings {
            redis_url: redis_url.clone(),
            redis_ca_file: None,
            redis_prefix: "catraca".into(),
            redis_buckets: None,
            timeout: RedisTimeout { redis_timeout },
        },
        site,
    };
    // Closing the terminal sends SIGHUP. Without a handler, the temporary files would stay behind.
    let mut hang_up = signal(SignalKind::hangup())?;
    let server = Server::prepare(settings, telemetry, ADDITIONS).await?;
    let AllServices { hasher, db, .. } = &*server.services;
    let hash = hasher.check_and_hash(PASSWORD, &ACCOUNTS[0].parse()?).await?;
    for email in ACCOUNTS {
        users::create(&mut db.acquire().await?, &email.parse()?, &hash).await?;
    }
    let redis = redis.map(|redis| Arc::new(Mutex::new(redis)));
    let lab = lab::Setup { redis, redis_timeout, hash };

    print_welcome(&server.services, redis_url.as_deref(), &database_url);
    let pages = inbox::routes(Arc::clone(&sink)).merge(lab::routes(lab, sink));
    let serving = server.run(pages, |routes| {
        routes.layer(map_request(play_the_proxy)).layer(map_request(refuse_foreign_hosts))
    });
    tokio::select! {
        stopped = serving => stopped,
        _ = hang_up.recv() => Ok(()),
    }
}

/// Locks are kept in the database too, so emptying Redis lifts none. This unlocks the visitor and the
/// demo's accounts, and empties the inbox.
async fn fresh_start(services: &Services, inbox: &Sink, visitor: &Visitor) -> anyhow::Result<()> {
    let AllServices { limits, db, .. } = &**services;
    // If the closure borrowed the limiter, the compiler could not prove that this future is `Send`.
    let limiter = services.limiter.clone();
    chaos::until("Redis is back", move || ready(limiter.health() != Health::Down))
        .await
        .context("The demo did not notice that Redis is back.")?;
    let mut people = vec![Person { ip: Some(visitor.ip), ..Person::default() }];
    for email in ACCOUNTS {
        people.push(support::owner_of(db, &email.parse()?).await?);
    }
    let counters: Vec<_> =
        people.iter().flat_map(|person| support::counters(&limits.table, person)).collect();
    for counter in counters {
        counter.change(Change::Unlock).await?;
    }
    inbox.clear();
    Ok(())
}

fn print_welcome(services: &Services, redis_url: Option<&str>, database_url: &str) {
    let no_redis = "none, so limits are counted in the database. To get one, install redis-server\n            \
                    (apt install redis-server, or brew install redis)";
    println!("\nCatraca is running at {}\n", services.site.link(""));
    println!("  Lab       {}", services.site.link("/lab"));
    println!("  Inbox     {}", services.site.link("/inbox"));
    println!("  Accounts  {}", ACCOUNTS.join(", "));
    println!("  Password  {PASSWORD}");
    println!("  Redis     {}", redis_url.unwrap_or(no_redis));
    println!("  Database  {database_url}");
    println!("\nCtrl-C stops it, and removes all of this.\n");
}

/// The demo trusts loopback as a proxy, so that curl can pose as other clients with `X-Forwarded-For`.
/// A browser sends no such header, so this adds one with the peer's address, as a proxy would. That
/// avoids the `proxy_header_missing` alert.
async fn play_the_proxy(
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
) -> Request {
    if let Ok(address) = HeaderValue::try_from(peer.ip().to_string()) {
        request.headers_mut().entry("x-forwarded-for").or_insert(address);
    }
    request
}

/// Stops DNS rebinding: another site can point its own name at loopback, and its pages would then
/// have the same origin as the demo.
async fn refuse_foreign_hosts(request: Request) -> Result<Request, Problem> {
    let host =
        request.headers().get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_ours = host.is_some_and(|host| {
        let address = host.host().trim_matches(['[', ']']).parse::<IpAddr>();
        host.host().eq_ignore_ascii_case("localhost") || address.is_ok_and(|ip| ip.is_loopback())
    });
    match is_ours {
        true => Ok(request),
        false => Err(Problem::new(StatusCode::FORBIDDEN, "The demo answers only as localhost.")),
    }
}
