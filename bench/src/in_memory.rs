//! The memory store against governor's keyed limiter, on one thread and the same text keys.

use std::{num::NonZeroU32, time::Instant};

use anyhow::{Result, ensure};
use governor::RateLimiter;
use limiter::{Key, Limiter, Outage, Policy, Source};

use crate::{
    figures::{Figure, Who},
    report::Samples,
    tools::{address, no_limit},
};

const KEYS: u64 = 100_000;
const PASSES: u64 = 30;

pub async fn round(samples: &mut Samples) -> Result<()> {
    let names: Vec<_> = (0..KEYS).map(|n| address(n, KEYS).to_string()).collect();
    let keys: Vec<_> = names.iter().map(Key::new).collect();

    let quota = Limiter::builder().start()?.quota(Policy::new(
        "api",
        no_limit().parse()?,
        Outage::Allow,
    ))?;
    let ours = async |key: &Key| {
        let decision = quota.consume(key).await;
        decision.is_allowed() && decision.source() == Source::Local
    };
    samples.add(Figure::InMemory, Who::Ours, nanoseconds_each(&keys, ours).await?);

    let governor = RateLimiter::keyed(governor::Quota::per_hour(NonZeroU32::MAX));
    let peer = async |name: &String| governor.check_key(name).is_ok();
    samples.add(Figure::InMemory, Who::Peer, nanoseconds_each(&names, peer).await?);
    Ok(())
}

async fn nanoseconds_each<K>(keys: &[K], decide: impl AsyncFn(&K) -> bool) -> Result<f64> {
    let pass = async || {
        for key in keys {
            ensure!(decide(key).await, "a decision was refused or unmetered");
        }
        Ok(())
    };
    pass().await?;
    let start = Instant::now();
    for _ in 0..PASSES {
        pass().await?;
    }
    Ok(start.elapsed().as_nanos() as f64 / (PASSES * KEYS) as f64)
}
