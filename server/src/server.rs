//! Starts the server and its background tasks, and shuts them down on SIGINT or SIGTERM.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use axum::Router;
use limiter::{Limiter, Outage, Policy, Store, http::TrustedProxies};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    accounts::{Hasher, TokenOwners},
    config::{ServeSettings, given},
    db::Route,
    http,
    mail::{self, Transport},
    metrics::Metrics,
    overrides::Follower,
    routes,
    services::{Additions, AllServices, Services, Site},
    telemetry::Telemetry,
    upkeep, web,
};

/// At shutdown, requests get this long to finish. Background tasks, such as mail delivery, then get
/// this long again.
const GRACE: Duration = Duration::from_secs(10);
/// How long the limiter then gets to finish its pending writes.
const GRACE_FOR_THE_LIMITER: Duration = Duration::from_secs(2);

/// A server that has bound its ports, migrated the database and Redis, and loaded the recorded
/// locks and the overrides. It answers no requests until [`Server::run`] is called.
pub struct Server {
    pub services: Services,
    follower: Follower,
    listener: TcpListener,
    proxies: TrustedProxies,
    idle: Duration,
    transport: Option<Transport>,
    metrics: Option<(TcpListener, Metrics)>,
    /// SIGINT and SIGTERM cancel this.
    pub stop: CancellationToken,
    /// The limiter reaches the database through this.
    route: Route,
}

impl Server {
    pub async fn prepare(
        settings: ServeSettings,
        telemetry: &Telemetry,
        additions: Additions,
    ) -> anyhow::Result<Self> {
        let (site, proxies) = (&settings.site, settings.proxies()?);
        let stop = stop_on_signal()?;
        // Each connection uses a file descriptor. With the usual limit of 1,024, descriptors would
        // run out before the server has enough requests in flight to start shedding load.
        rlimit::increase_nofile_limit(65_536)?;

        let listener = http::bind(site.listen, "LISTEN").await?;
        let address = listener.local_addr()?;
        let url = settings.public_url(address)?;
        let transport = Transport::new(&settings, &url)?;
        if let Some(transport) = &transport {
            transport.ensure_links_work(&settings)?;
        }

        let metrics = Metrics::new(telemetry);
        let instance = format!("{}/{address}", gethostname::gethostname().to_string_lossy());
        let database = settings.database.location()?;
        let route = database.route()?;
        let builder = settings.redis.apply(Limiter::builder().instance(&instance));
        let mut builder = settings.database.apply(&route, builder);
        if site.metrics_listen.is_some() {
            builder = builder.observer(metrics.clone());
        }
        let support = given(&site.support_contact).map(Into::into);
        // The migrations come first, since one of them hands a table over to the limiter.
        let db = database.prepare().await?;
        let (limiter, limits) = site.limits.start(builder)?;
        database.describe_file().inspect(|file| tracing::info!("{file}"));
        database.warning().inspect(|warning| tracing::warn!("{warning}"));
        mail::ensure_is_writable(&db).await.context("DATABASE_URL")?;
        let ready = stop.run_until_cancelled(limiter.ready()).await;
        ready.transpose().context("cannot load the locks from DATABASE_URL")?;
        let follower = Follower::load(&db, &limits.table.overrides)
            .await
            .context("cannot load the overrides from DATABASE_URL")?;
        let services = Arc::new(AllServices {
            token_owners: TokenOwners::start(db.clone()),
            db,
            database_is_down: false.into(),
            limiter,
            limits,
            hasher: Hasher::default(),
            tasks: TaskTracker::new(),
            site: Site { url, support, sends_mail: transport.is_some(), additions, instance },
        });
        let metrics = match site.metrics_listen {
            Some(address) => Some((http::bind(address, "METRICS_LISTEN").await?, metrics)),
            None => None,
        };
        let idle = site.idle_timeout;
        Ok(Self { services, follower, listener, proxies, idle, transport, metrics, stop, route })
    }

    pub fn address(&self) -> std::io::Result<std::net::SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until SIGINT or SIGTERM, then shuts down. The demo passes its extra routes in
    /// `pages`, and uses `wrap` to put middleware around the whole router.
    pub async fn run(
        self,
        pages: Router<Services>,
        wrap: impl FnOnce(Router) -> Router,
    ) -> anyhow::Result<()> {
        self.announce()?;
        let Self {
            services,
            follower,
            listener,
            proxies,
            idle,
            transport,
            metrics,
            stop,
            route: _route,
        } = self;
        services.tasks.spawn(mail::run_worker(Arc::clone(&services), transport, stop.clone()));
        services.tasks.spawn(
            stop.clone().run_until_cancelled_owned(upkeep::run(Arc::clone(&services), follower)),
        );
        if let Some((listener, metrics)) = metrics {
            let routes = metrics.routes(Arc::clone(&services));
            services.tasks.spawn(http::serve(listener, routes, idle, stop.clone(), GRACE));
        }

        http::serve(listener, wrap(routes::all(&services, proxies, pages)?), idle, stop, GRACE)
            .await;

        services.tasks.close();
        // A mail whose delivery does not finish in time stays in the outbox, and is tried again.
        let _ = timeout(GRACE, async {
            services.tasks.wait().await;
            services.db.close().await;
        })
        .await;
        if let Err(error) = services.limiter.shut_down(GRACE_FOR_THE_LIMITER).await {
            tracing::warn!(%error, "a store may lack counts or locks that this instance made");
        }
        tracing::info!("stopped");
        Ok(())
    }

    fn announce(&self) -> std::io::Result<()> {
        if let Some(policies) = self.names_of_the_policies_in(Store::Database) {
            tracing::info!(policies, "these limits count in the database");
        }
        if let Some(policies) = self.names_of_the_policies_in(Store::Memory) {
            tracing::warn!(policies, "these limits count in this process alone");
        }
        if self.services.limits.auth.policy().outage() == Outage::Allow {
            tracing::warn!(
                "AUTH_OUTAGE is allow: while its store is down, password guesses have no limit"
            );
        }
        if self.transport.is_none() {
            tracing::warn!("SMTP_URL is not set: mail stays in the outbox");
        }
        if let Some(warning) = self.transport.as_ref().and_then(Transport::warning) {
            tracing::warn!("{warning}");
        }
        if !web::HAS_ISLANDS {
            tracing::warn!(
                "pages have no live parts, such as countdowns: run `rustup target add wasm32-unknown-unknown` and build again"
            );
        }
        tracing::info!(address = %self.address()?, url = self.services.site.link(""), "listening");
        Ok(())
    }

    fn names_of_the_policies_in(&self, store: Store) -> Option<String> {
        let policies = self.services.limits.table.rows().iter().map(|row| row.enforcer.policy());
        let in_the_store = policies.filter(|policy| policy.store() == Some(store));
        let names: Vec<_> = in_the_store.map(Policy::name).collect();
        (!names.is_empty()).then(|| names.join(" "))
    }
}

fn stop_on_signal() -> anyhow::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signals, stop) =
            (signal(kind).context("cannot listen for signals")?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
