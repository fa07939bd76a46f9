//! Starts everything in order, and stops it in order.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use axum::Router;
use limiter::{Health, http::ClientIpLayer};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use url::Url;

use crate::{
    accounts::{self, Hasher},
    config::{ServeSettings, given},
    db, http,
    mail::{self, Transport},
    policies::Limits,
    services::{App, Services, Site},
    telemetry::Metrics,
    web,
};

/// How long requests, and then mail, are given to finish at shutdown.
const GRACE: Duration = Duration::from_secs(10);
const CLEAN_UP_EVERY: Duration = Duration::from_secs(3600);

/// Bound and migrated, but not yet answering.
pub struct Server {
    pub app: App,
    listener: TcpListener,
    client_ip: ClientIpLayer,
    transport: Option<Transport>,
    metrics: Option<(TcpListener, Metrics)>,
    stop: CancellationToken,
}

impl Server {
    pub async fn prepare(settings: ServeSettings, is_demo: bool) -> anyhow::Result<Self> {
        let site = settings.site;
        let stop = stop_on_signal()?;
        // A shell's usual 1,024 files would run out before load shedding begins.
        rlimit::increase_nofile_limit(65_536)?;

        let listener = http::bind(site.listen, "LISTEN").await?;
        let address = listener.local_addr()?;
        let url =
            settings.public_url.map_or_else(|| Url::parse(&format!("http://{address}")), Ok)?;
        let transport =
            given(&settings.smtp_url).map(|smtp| Transport::new(smtp, settings.mail_from, &url));
        let transport = transport.transpose()?;

        let metrics = Metrics::default();
        let instance = format!("{}/{address}", gethostname::gethostname().to_string_lossy());
        let limiter = settings.redis.start(|builder| match site.metrics_listen {
            Some(_) => builder.instance(&instance).observer(metrics.clone()),
            None => builder.instance(&instance),
        })?;
        let proxies = settings.trusted_proxies.unwrap_or_default();
        let client_ip = ClientIpLayer::new(&limiter, proxies).setting_name("TRUSTED_PROXIES");
        let support = given(&site.support_contact).map(Into::into);
        let app = Arc::new(Services {
            limits: Limits::new(&limiter, &site.limits)?,
            db: db::prepare(&settings.database.database_url).await?,
            limiter,
            hasher: Hasher::new(metrics.hashes.clone()),
            tasks: TaskTracker::new(),
            site: Site { url, support, is_demo, instance },
        });
        let metrics = match site.metrics_listen {
            Some(address) => Some((http::bind(address, "METRICS_LISTEN").await?, metrics)),
            None => None,
        };
        Ok(Self { app, listener, client_ip, transport, metrics, stop })
    }

    pub fn address(&self) -> std::io::Result<std::net::SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until a signal comes. The demo adds `pages`, and may `wrap` the whole.
    pub async fn run(
        self,
        pages: Router<App>,
        wrap: impl FnOnce(Router) -> Router,
    ) -> anyhow::Result<()> {
        self.announce()?;
        let Self { app, listener, client_ip, transport, metrics, stop } = self;
        app.tasks.spawn(mail::run_worker(Arc::clone(&app), transport, stop.clone()));
        app.tasks.spawn(stop.clone().run_until_cancelled_owned(clean_up(Arc::clone(&app))));
        if let Some((listener, metrics)) = metrics {
            let routes = metrics.routes(Arc::clone(&app));
            app.tasks.spawn(http::serve(listener, routes, stop.clone(), GRACE));
        }

        http::serve(listener, wrap(http::routes(&app, client_ip, pages)?), stop, GRACE).await;

        app.tasks.close();
        // Mail that is cut short here stays in the outbox.
        let _ = timeout(GRACE, async {
            app.tasks.wait().await;
            app.db.close().await;
        })
        .await;
        app.limiter.flush_events();
        tracing::info!("stopped");
        Ok(())
    }

    fn announce(&self) -> std::io::Result<()> {
        if self.app.limiter.health() == Health::Memory {
            tracing::warn!("REDIS_URL is not set: limits are counted in this process's memory");
        }
        if self.transport.is_none() {
            tracing::warn!("SMTP_URL is not set: mail stays in the outbox");
        }
        if !web::HAS_ISLANDS {
            tracing::warn!(
                "pages have no islands: run `rustup target add wasm32-unknown-unknown` and build again"
            );
        }
        tracing::info!(address = %self.address()?, url = self.app.site.link(""), "listening");
        Ok(())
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

async fn clean_up(app: App) {
    loop {
        if let Err(error) = accounts::clean_up(&app.db).await.and(mail::clean_up(&app.db).await) {
            tracing::warn!(%error, "expired rows were not cleaned up");
        }
        sleep(CLEAN_UP_EVERY).await;
    }
}
