use std::time::Duration;

use super::table::{Room, Table};
use crate::{
    Rate,
    clock::{Clock, millis},
    rules::{Answer, Call, Source, Verdict},
};

/// Also the longest that another instance's unlock or refund goes unnoticed.
const KEEP_FOR: Duration = Duration::from_secs(1);
const CAP: usize = 10_000;

/// Keys that Redis has just refused, so that a flood on one key costs Redis one call a second.
///
/// Its times are the [uptime](Clock::uptime), which unlike Redis's clock never goes back.
#[derive(Debug)]
pub(crate) struct RefusalCache(Table<CachedAnswer>);

#[derive(Debug)]
struct CachedAnswer {
    answer: Answer,
    condition: Condition,
    stored: Duration,
    expires: Duration,
}

/// A refusal is repeated only for the same cost at the same rate, and only until the next outage.
#[derive(Debug, PartialEq, Eq)]
struct Condition {
    cost: u32,
    rate: Rate,
    outages: u64,
}

impl Condition {
    fn new(call: Call, outages: u64) -> Self {
        Self { cost: call.op.cost(), rate: call.rate, outages }
    }
}

impl RefusalCache {
    pub fn new() -> Self {
        Self(Table::new(CAP, 0))
    }

    /// `outages` is how many times the breaker has opened.
    pub fn get(&self, id: &str, call: Call, outages: u64, clock: &Clock) -> Option<Answer> {
        if !call.op.asks_permission() || self.0.len() == 0 {
            return None;
        }
        let repeated = self.0.with(id, |cached| {
            let uptime = clock.uptime();
            let holds =
                cached.condition == Condition::new(call, outages) && uptime < cached.expires;
            let now = cached.answer.now.plus(uptime.saturating_sub(cached.stored));
            holds.then_some(Answer {
                verdict: Verdict::Refused,
                source: Source::Cache,
                now,
                ..cached.answer
            })
        })?;
        if repeated.is_none() {
            self.forget(id);
        }
        repeated
    }

    /// Takes note of what Redis answered.
    pub fn update(&self, id: &str, call: Call, outages: u64, answer: Answer, clock: &Clock) {
        // A refund or a release may have made room.
        if !call.op.asks_permission() {
            self.forget(id);
        }
        if answer.is_violation() {
            let stored = clock.uptime();
            let expires = stored + answer.retry_at.since(answer.now).min(KEEP_FOR);
            let condition = Condition::new(call, outages);
            self.0.sweep_if_due(millis(stored), |cached| cached.expires <= stored);
            self.0.insert(
                id,
                CachedAnswer { answer, condition, stored, expires },
                &[Room::Ordinary],
            );
        }
    }

    pub fn forget(&self, id: &str) {
        if self.0.len() > 0 {
            self.0.remove(id);
        }
    }
}
