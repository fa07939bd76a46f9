//! One axum route with no Redis, behind our layer and behind tower-governor's.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::{Router, routing::get};
use limiter::{
    Limiter, Outage, Policy,
    http::{ClientIpLayer, QuotaLayer},
};
use tokio::net::TcpListener;
use tower_governor::{
    GovernorLayer, governor::GovernorConfigBuilder, key_extractor::SmartIpKeyExtractor,
};

use crate::{
    figures::{Figure, Who},
    report::Samples,
    tools::{NO_LIMIT, no_limit},
    wrk::{POLICIES, Wrk},
};

pub async fn round(length: Duration, samples: &mut Samples) -> Result<()> {
    let route = Router::new().route(POLICIES, get(async || "ok"));

    let limiter = Limiter::builder().start()?;
    let quota = limiter.quota(Policy::new("api", no_limit().parse()?, Outage::Allow))?;
    let client_ip = ClientIpLayer::new(&limiter, "127.0.0.1".parse()?);
    let ours = route.clone().layer((client_ip, QuotaLayer::new(quota)));

    let mut peer = GovernorConfigBuilder::default().key_extractor(SmartIpKeyExtractor);
    let peer = peer.per_second(1).burst_size(NO_LIMIT).use_headers().finish();
    let peer = route.layer(GovernorLayer::new(peer.context("tower-governor's settings")?));

    for (who, router) in [(Who::Ours, ours), (Who::Peer, peer)] {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let service = router.into_make_service_with_connect_info::<SocketAddr>();
        let server = tokio::spawn(axum::serve(listener, service).into_future());
        Wrk::CALLS.warm_up(address).await?;
        let load = Wrk::CALLS.run(address, length).await?;
        server.abort();
        ensure!(load.refused == 0, "calls were refused");
        samples.add(Figure::Layer, who, load.per_second);
    }
    Ok(())
}
