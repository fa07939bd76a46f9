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

    let quota = Limiter::builder().start()?.quota(Policy::new(
        "api",
        no_limit().parse()?,
        Outage::Allow,
    ))?;
    let ours = async |key: &Key| {
        let decision = quota.consume(key).await;
        decision.is_allowed() && decision.source() == Source::Local
    };
    let governor = RateLimiter::keyed(governor::Quota::per_hour(NonZeroU32::MAX));
    let peer = async |name: &String| governor.check_key(name).is_ok();

    // governor keeps each key's text in an allocation of its own. While the keys come in the order in
    // which they were first seen, the processor fetches those ahead of time.
    let mut order: Vec<_> = names.iter().collect();
    fastrand::shuffle(&mut order);
    let shuffled: Vec<_> = order.into_iter().cloned().collect();
    for (figure, threads, names) in [
        (Figure::InMemory, 1, &names),
        (Figure::InMemoryOnTwoThreads, 2, &names),
        (Figure::InMemoryShuffled, 1, &shuffled),
    ] {
        let keys: Vec<_> = names.iter().map(Key::new).collect();
        samples.add(figure, Who::Ours, nanoseconds_each(&keys, threads, &ours)?);
        samples.add(figure, Who::Peer, nanoseconds_each(names, threads, &peer)?);
    }
    Ok(())
}

/// Every thread goes through all the keys, each starting at another.
fn nanoseconds_each<K: Sync>(
    keys: &[K],
    threads: usize,
    decide: &(impl AsyncFn(&K) -> bool + Sync),
) -> Result<f64> {
    let all_pass = |first: usize, decisions: usize| {
        let run = async {
            let mut all_pass = true;
            for key in keys.iter().cycle().skip(first).take(decisions) {
                all_pass &= decide(key).await;
            }
            all_pass
        };
        run.now_or_never() == Some(true)
    };
    ensure!(all_pass(0, keys.len()), "a decision was refused or unmetered");

    let decisions = PASSES * keys.len();
    let start = Instant::now();
    thread::scope(|scope| {
        let run = |thread| scope.spawn(move || all_pass(thread * keys.len() / threads, decisions));
        for thread in (0..threads).map(run).collect::<Vec<_>>() {
            ensure!(thread.join().unwrap_or(false), "a decision was refused or unmetered");
        }
        Ok(())
    })?;
    Ok(start.elapsed().as_nanos() as f64 / decisions as f64)
}
