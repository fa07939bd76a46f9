//! Notices when real decisions keep falling back, which a probe that passes cannot show.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

/// Fallbacks must go on for this long. Their share of all decisions is also taken over this long.
const PERIOD: Duration = Duration::from_secs(3);

/// Fallbacks matter if they are at least one in so many decisions.
const ONE_IN: u64 = 10;

#[derive(Debug, Default)]
pub(crate) struct FallbackRate {
    /// The counts since the last sample.
    decisions: AtomicU64,
    fallbacks: AtomicU64,
    history: Mutex<History>,
}

#[derive(Debug, Default)]
struct History {
    /// The samples since `run` began, for the last `PERIOD` at most.
    samples: VecDeque<Sample>,
    /// The times of the first fallback and the latest, since the share was last too low to matter.
    run: Option<(Instant, Instant)>,
}

#[derive(Debug)]
struct Sample {
    at: Instant,
    decisions: u64,
    fallbacks: u64,
}

impl FallbackRate {
    pub fn count(&self, fell_back: bool) {
        self.decisions.fetch_add(1, Relaxed);
        if fell_back {
            self.fallbacks.fetch_add(1, Relaxed);
        }
    }

    /// Call this a few times a second.
    pub fn sample(&self, now: Instant) {
        let fallbacks = self.fallbacks.swap(0, Relaxed);
        let decisions = self.decisions.swap(0, Relaxed);
        let History { samples, run } = &mut *self.history.lock();
        // Decisions from before the first fallback are left out, since they would lower the share.
        samples.retain(|sample| run.is_some() && now - sample.at < PERIOD);
        samples.push_back(Sample { at: now, decisions, fallbacks });
        if fallbacks > 0 {
            *run = Some((run.map_or(now, |(first, _)| first), now));
        }

        let all_decisions: u64 = samples.iter().map(|sample| sample.decisions).sum();
        let all_fallbacks: u64 = samples.iter().map(|sample| sample.fallbacks).sum();
        if all_fallbacks == 0 || all_fallbacks * ONE_IN < all_decisions {
            *run = None;
        }
    }

    pub fn is_degraded(&self) -> bool {
        self.history.lock().run.is_some_and(|(first, latest)| latest - first >= PERIOD)
    }
}
