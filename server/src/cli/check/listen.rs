//! The part of `catraca check` that tests the addresses to listen on.

use std::{io, net::SocketAddr, time::Duration};

use serde_json::Value;

use super::{Finding, Report};
use crate::{config::SiteSettings, http};

const TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn check(site: &SiteSettings, report: &mut Report) {
    let listener = http::bind(site.listen, "LISTEN").await;
    // The command is often run beside a server with the same settings, which holds both addresses.
    if listener.as_ref().is_err_and(is_in_use) && is_catraca(site.listen).await {
        let note = format!("Catraca is already running on {}", site.listen);
        return report.add("LISTEN", Ok(Finding::Note(note)));
    }
    let is_free = |address| Finding::Ok(format!("{address} is free"));
    // `listener` is still open, so this fails if both settings have the same address, as in `serve`.
    if let Some(address) = site.metrics_listen {
        report.add(
            "METRICS_LISTEN",
            http::bind(address, "METRICS_LISTEN").await.map(|_| is_free(address)),
        );
    }
    report.add("LISTEN", listener.map(|_| is_free(site.listen)));
}

fn is_in_use(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::AddrInUse)
}

async fn is_catraca(address: SocketAddr) -> bool {
    let readiness = async {
        let client = reqwest::Client::builder().no_proxy().timeout(TIMEOUT).build()?;
        client.get(format!("http://{address}/readyz")).send().await?.json::<Value>().await
    };
    readiness
        .await
        .is_ok_and(|report| report["database"].is_string() && report["redis"].is_string())
}
