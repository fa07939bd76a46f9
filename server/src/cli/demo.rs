//! `catraca demo`: runs the real server on what the `demo` crate starts, with that crate's pages. This file
//! is compiled only with the feature `demo`.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use async_trait::async_trait;
use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use clap::Args;
use demo::{ACCOUNTS, Demo, Host, PASSWORD};
use leptos::children::ViewFnOnce;
use limiter::{Health, http::ClientIp};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    accounts::{
        ActionSecrets, BrowserCookie, IdempotencyKey, Visitor, browsers, hasher::PasswordHash,
        sessions, users,
    },
    config::{DatabaseSettings, RedisSettings, RedisTimeout, ServeSettings, SiteSettings},
    http::Problem,
    limit::Person,
    server::Server,
    services::{Additions, Services},
    support::{self, Change},
    telemetry::Telemetry,
    web::PageContext,
};

const ADDITIONS: Additions = Additions {
    more_links: demo::LINKS,
    featured_link: Some(demo::FEATURED_LINK),
    example_account: Some((ACCOUNTS[0], PASSWORD)),
};

#[derive(Args)]
pub struct Command {
    #[command(flatten)]
    timeout: RedisTimeout,
    #[command(flatten)]
    pub site: SiteSettings,
}

impl Command {
    pub async fn run(&self, telemetry: &Telemetry) -> anyhow::Result<()> {
        ensure!(
            self.site.listen.ip().is_loopback(),
            "LISTEN must be a loopback address in the demo"
        );
        ensure!(
            self.site.metrics_listen.is_none_or(|address| address.ip().is_loopback()),
            "METRICS_LISTEN must be a loopback address in the demo"
        );
        // Closing the terminal sends SIGHUP. Without a handler, the temporary files would stay behind.
        let mut hang_up = signal(SignalKind::hangup())?;
        let demo = Demo::start().await?;
        let server = Server::prepare(self.settings(&demo)?, telemetry, ADDITIONS).await?;

        let services = Arc::clone(&server.services);
        let hash = services.hasher.check_and_hash(PASSWORD, &ACCOUNTS[0].parse()?).await?;
        for email in ACCOUNTS {
            users::create(&mut services.db.acquire().await?, &email.parse()?, &hash).await?;
        }

        let site = services.site.link("");
        let pages = demo.routes(DemoHost { services, hash }, &site, self.timeout.redis_timeout);
        demo.print_welcome(&site);
        // The demo keeps nothing, so it ends at once, where `serve` would let requests and mail finish.
        let stop = server.stop.clone();
        tokio::select! {
            stopped = server.run(pages, demo::serve_loopback_only) => stopped,
            () = stop.cancelled() => Ok(()),
            _ = hang_up.recv() => Ok(()),
        }
    }

    fn settings(&self, demo: &Demo) -> anyhow::Result<ServeSettings> {
        let mut site = self.site.clone();
        site.support_contact.get_or_insert("support@example.com".into());
        Ok(ServeSettings {
            public_url: None,
            trusted_proxies: Some("127.0.0.0/8,::1".parse()?),
            client_ip_header: "X-Forwarded-For".into(),
            smtp_url: Some(demo.smtp_url.clone()),
            smtp_ca_file: None,
            mail_from: None,
            database: DatabaseSettings::at(&demo.database_url),
            redis: RedisSettings {
                redis_url: demo.redis_url.clone(),
                redis_ca_file: None,
                redis_prefix: "catraca".into(),
                redis_buckets: None,
                timeout: RedisTimeout { redis_timeout: self.timeout.redis_timeout },
            },
            site,
        })
    }
}

struct DemoHost {
    services: Services,
    /// The hash of the demo's password.
    hash: PasswordHash,
}

#[async_trait]
impl Host for DemoHost {
    async fn show(&self, mut request: Parts, page: ViewFnOnce) -> Response {
        match PageContext::from_request_parts(&mut request, &self.services).await {
            Ok(mut context) => {
                context.bundle = "demo";
                context.show(page).await
            }
            Err(problem) => problem.into_response(),
        }
    }

    fn error(&self, status: StatusCode, detail: &str) -> Response {
        Problem::new(status, detail).into_response()
    }

    async fn unlock(&self, visitor: ClientIp) -> anyhow::Result<()> {
        let services = &self.services;
        // The lab has just restarted Redis, and a count can be cleared only once the limiter has found it again.
        let redis_is_back = async {
            while services.limiter.health() == Health::Down {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), redis_is_back)
            .await
            .context("The demo did not notice that Redis is back.")?;

        let mut people = vec![Person { ip: Some(visitor), ..Person::default() }];
        for email in ACCOUNTS {
            people.push(support::owner_of(&services.db, &email.parse()?).await?);
        }
        for person in people {
            for counter in support::counters(&services.limits.table, &person) {
                counter.change(Change::Unlock).await?;
            }
        }
        Ok(())
    }

    async fn add_user(
        &self,
        database_url: &str,
        email: &str,
        from: ClientIp,
    ) -> anyhow::Result<String> {
        let visitor = Visitor {
            ip: from,
            agent: String::new(),
            browser_cookie: BrowserCookie::default(),
            session: None,
            idempotency_key: IdempotencyKey::none(),
        };
        let secrets = ActionSecrets::random();
        let db = DatabaseSettings::at(database_url).location()?.open().await?;
        let mut tx = db.begin().await?;
        let user = users::create(&mut tx, &email.parse()?, &self.hash).await?;
        let user = user.context("A person in the lab has two accounts.")?;
        let browser = browsers::introduce(&mut tx, &user, &visitor, &secrets, None).await?;
        sessions::start(&mut tx, &user, &browser, &visitor, &secrets).await?;
        tx.commit().await?;
        db.close().await;
        Ok(format!("catraca_session={}", secrets.session.expose()))
    }
}
