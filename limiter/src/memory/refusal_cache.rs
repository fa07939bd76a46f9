use std::time::Duration;

use parking_lot::Mutex;

use super::table::Table;
use crate::{
    clock::Clock,
    rules::{Answer, Call, Source, Verdict},
};

/// Also the longest that another instance's unlock or refund goes unnoticed.
const KEEP_FOR: Duration = Duration::from_secs(1);
const CAP: usize = 10_000;

/// Keys that the store has just refused, so that a flood of equal calls costs it one call a second.
///
/// Its times are the limiter's `uptime`, which unlike the store's clock never goes back. A refusal is
/// repeated only for the same cost at the same rate, and while the number of `outages` is the same.
#[derive(Debug)]
pub(crate) struct RefusalCache {
    table: Table<Cached>,
    next_sweep: Mutex<Duration>,
}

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
        Self { table: Table::new(), next_sweep: Mutex::default() }
    }

    pub fn get(&self, id: &str, call: &Call, outages: u64, clock: &Clock) -> Option<Answer> {
        let cached = self.table.with(id, |cached| *cached)?;
        let uptime = clock.uptime();
        let is_same_call = cached.call.op.cost() == call.op.cost() && cached.call.rate == call.rate;
        let is_fresh = cached.outages == outages && uptime < cached.expires;
        let now = cached.answer.now.plus(uptime.saturating_sub(cached.stored));
        let answer =
            Answer { verdict: Verdict::Refused, source: Source::Cache, now, ..cached.answer };
        (call.op.asks_permission() && is_same_call && is_fresh).then_some(answer)
    }

    /// Takes note of what the store answered.
    pub fn update(&self, id: &str, call: &Call, outages: u64, clock: &Clock, answer: Answer) {
        // A place can be freed on another instance at any moment, so its refusal is never repeated.
        if !answer.is_violation() || call.rate.is_in_flight() {
            return self.forget(id);
        }
        let uptime = clock.uptime();
        let expires = uptime + answer.retry_at.since(answer.now).min(KEEP_FOR);
        let new = Cached { call: *call, answer, outages, stored: uptime, expires };
        let mut next_sweep = self.next_sweep.lock();
        if uptime >= *next_sweep {
            self.table.retain(|_, old| old.expires > uptime);
            *next_sweep = uptime + KEEP_FOR;
        }
        // If the cache is full, the key's next call simply goes to the store.
        if self.table.with(id, |old| *old = new).is_none() && self.table.len() < CAP {
            self.table.with_or_insert(id, |_| ((), Some(new)));
        }
    }

    pub fn forget(&self, id: &str) {
        self.table.with(id, |cached| cached.expires = Duration::ZERO);
    }
}
