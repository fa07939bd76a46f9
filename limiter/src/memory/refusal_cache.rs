use std::time::Duration;

use super::table::{Room, Table};
use crate::{
    clock::Clock,
    rules::{Answer, Call, Source, Verdict, millis},
};

/// Also the longest that another instance's unlock or refund goes unnoticed.
const KEEP_FOR: Duration = Duration::from_secs(1);
const CAP: usize = 10_000;

/// Keys that Redis has just refused, so that a flood of equal calls costs Redis one call a second.
///
/// Its times are the limiter's `uptime`, which unlike Redis's clock never goes back. A refusal is
/// repeated only for the same cost at the same rate, and while the number of `outages` is the same.
#[derive(Debug)]
pub(crate) struct RefusalCache(Table<Cached>);

#[derive(Clone, Copy, Debug)]
struct Cached {
    call: Call,
    answer: Answer,
    outages: u64,
    stored: Duration,
    expires: Duration,
}

impl RefusalCache {
    pub fn new() -> Self {
        Self(Table::new(CAP, 0))
    }

    pub fn get(&self, id: &str, call: Call, outages: u64, clock: &Clock) -> Option<Answer> {
        let cached = self.0.with(id, |cached| *cached)?;
        let uptime = clock.uptime();
        let is_same_call = cached.call.op.cost() == call.op.cost() && cached.call.rate == call.rate;
        let is_fresh = cached.outages == outages && uptime < cached.expires;
        let now = cached.answer.now.plus(uptime.saturating_sub(cached.stored));
        let answer =
            Answer { verdict: Verdict::Refused, source: Source::Cache, now, ..cached.answer };
        (call.op.asks_permission() && is_same_call && is_fresh).then_some(answer)
    }

    /// Takes note of what Redis answered.
    pub fn update(&self, id: &str, call: Call, outages: u64, clock: &Clock, answer: Answer) {
        // A place can be freed on another instance at any moment, so its refusal is never repeated.
        if !answer.is_violation() || call.rate.is_in_flight() {
            return self.forget(id);
        }
        let uptime = clock.uptime();
        let expires = uptime + answer.retry_at.since(answer.now).min(KEEP_FOR);
        let new = Cached { call, answer, outages, stored: uptime, expires };
        self.0.sweep_if_due(millis(uptime), || self.0.retain(|_, _, old| old.expires > uptime));
        // If the cache is full, the key's next call simply goes to Redis.
        let _ = self.0.with_or_insert(id, new, |old| *old = new, |_| Some(Room::Ordinary));
    }

    pub fn forget(&self, id: &str) {
        self.0.with(id, |cached| cached.expires = Duration::ZERO);
    }
}
