//! The memory store against governor's keyed limiter, on the same text keys.

use std::{num::NonZeroU32, thread, time::Instant};

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use governor::RateLimiter;
use limiter::{Key, Limiter, Outage, Policy, Source};

use crate::{
    figures::{Figure, Who},
    report::Samples,
    tools::{address, no_limit},
};

const KEYS: u64 = 100_000;
const PASSES: usize = 30;

pub fn round(samples: &mut Samples) -> Result<()> {
    let names: Vec<_> = (0..KEYS).map(|n| address(n, KEYS).to_string()).collect();
    let keys: Vec<_> = names.iter().map(Key::new).collect();

    let quota = Limiter::builder().start()?.quota(Policy::new(
        "api",
        no_limit().parse()?,
        Outage::Allow,
    ))?;
    let ours = |key: &Key| {
        let decision = quota.consume(key).now_or_never();
        decision.is_some_and(|decision| decision.is_allowed() && decision.source() == Source::Local)
    };
    let governor = RateLimiter::keyed(governor::Quota::per_hour(NonZeroU32::MAX));
    let peer = |name: &String| governor.check_key(name).is_ok();

    for (figure, threads) in [(Figure::InMemory, 1), (Figure::InMemoryOnTwoThreads, 2)] {
        samples.add(figure, Who::Ours, nanoseconds_each(&keys, threads, ours)?);
        samples.add(figure, Who::Peer, nanoseconds_each(&names, threads, peer)?);
    }
    Ok(())
}

/// Every thread goes through all the keys, each starting at another.
fn nanoseconds_each<K: Sync>(
    keys: &[K],
    threads: usize,
    decide: impl Fn(&K) -> bool + Sync,
) -> Result<f64> {
    ensure!(keys.iter().all(&decide), "a decision was refused or unmetered");
    let decisions = PASSES * keys.len();
    let run = |thread| {
        keys.iter().cycle().skip(thread * keys.len() / threads).take(decisions).all(&decide)
    };
    let start = Instant::now();
    let all_allowed = thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|thread| scope.spawn(move || run(thread))).collect();
        running.into_iter().all(|thread| thread.join().unwrap_or(false))
    });
    ensure!(all_allowed, "a decision was refused or unmetered");
    Ok(start.elapsed().as_nanos() as f64 / decisions as f64)
}
