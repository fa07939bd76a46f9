//! `catraca demo`: the real server, with throwaway parts around it and two more pages.

mod inbox;
mod lab;

use std::{io::ErrorKind, net::IpAddr, sync::Arc};

use anyhow::{Context, ensure};
use axum::{
    extract::Request,
    http::{HeaderValue, StatusCode, header::HOST, uri::Authority},
    middleware::map_request,
};
use chaos::Redis;
use clap::Args;
use sink::Sink;
use tempfile::TempDir;

use self::lab::Lab;
use crate::{
    accounts::{EmailAddress, User, users},
    config::{DatabaseSettings, RedisSettings, RedisTimeout, ServeSettings, SiteSettings},
    http::Problem,
    server::Server,
    services::Services,
    telemetry::Telemetry,
};

const ACCOUNTS: [&str; 2] = ["ana@example.com", "bruno@example.com"];
const PASSWORD: &str = "turnstile at the old harbour";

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
    let database_url = format!("sqlite://{}", folder.path().join("demo.db").display());
    let settings = ServeSettings {
        public_url: None,
        trusted_proxies: Some("127.0.0.0/8,::1".parse()?),
        client_ip_header: "X-Forwarded-For".into(),
        smtp_url: Some(format!("smtp://{}", sink.address())),
        mail_from: None,
        database: DatabaseSettings { database_url: database_url.clone() },
        redis: RedisSettings {
            redis_url: redis_url.clone(),
            redis_ca_file: None,
            redis_prefix: "catraca".into(),
            timeout: settings.timeout,
        },
        site,
    };
    let events = telemetry.subscribe();
    let server = Server::prepare(settings, telemetry, Some((ACCOUNTS[0], PASSWORD))).await?;
    for email in ACCOUNTS {
        add_user(&server.services, &email.parse()?).await?;
    }
    let lab = Lab::start(Arc::clone(&server.services), redis, Arc::clone(&sink), events).await?;

    print_welcome(&server.services, redis_url.as_deref(), &database_url);
    let pages = inbox::routes(sink).merge(lab::routes(lab));
    server
        .run(pages, |routes| {
            routes.layer(map_request(play_the_proxy)).layer(map_request(refuse_foreign_hosts))
        })
        .await
}

async fn add_user(services: &Services, email: &EmailAddress) -> anyhow::Result<User> {
    let hash = services.hasher.judge_and_hash(PASSWORD, email).await?;
    let user = users::create(&mut *services.db.acquire().await?, email, &hash).await?;
    user.with_context(|| format!("{email} has an account already"))
}

fn print_welcome(services: &Services, redis_url: Option<&str>, database_url: &str) {
    let no_redis = "none, so limits are counted in memory. To get one, install redis-server\n            \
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

/// Loopback is a trusted proxy here, so that curl can play other clients. A browser names none.
async fn play_the_proxy(mut request: Request) -> Request {
    request.headers_mut().entry("x-forwarded-for").or_insert(HeaderValue::from_static(""));
    request
}

/// Another site can point its own name at loopback, and would then pass for the same origin.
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
