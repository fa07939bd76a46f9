//! The path of every decision: the refusal cache, then Redis, then the outage mode.
//!
//! A shard's breaker is open while its probe finds it down. A call that times out is not sent again, but
//! Redis may have run it, so it can count both there and in memory.

use super::Counter;
use crate::{
    Key, Outage, Rate, StoreError,
    redis::Route,
    request,
    rules::{Answer, Call, Moment, Op, Source, Verdict},
    store::Remote,
};

/// Our clock can be ahead for the first try, and the period can end before the second arrives.
const MOST_TRIES_FOR_A_PERIOD: u32 = 3;

impl Counter {
    /// Always answers. It waits no longer than the timeout for a shard that is silent.
    pub async fn decide(&self, key: &Key, call: Call) -> Answer {
        if call.rate == Rate::NOT_INCLUDED {
            return self.not_included();
        }
        let Some(remote) = &self.store(call.rate).remote else {
            return self.decide_without_redis(key, call);
        };
        let mut route = remote.decisions.route(key.id());
        if route.shard.breaker.is_open() {
            return self.fall_back(key, call);
        }
        let clock = &self.shared.clock;
        let outages = route.shard.breaker.outages();
        if let Some(answer) = self.refusals.get(key.id(), call, outages, clock) {
            return answer;
        }
        if request::gave_up_on(&route.shard) {
            // An earlier call of this `per_request` has waited in vain already.
            return self.fall_back(key, call);
        }
        match self.ask_redis(remote, &mut route, key, call).await {
            Ok(answer) => {
                self.refusals.update(key.id(), call, outages, clock, answer);
                answer
            }
            Err(error) => {
                // The other errors come at once and may concern this key alone, so the next call may try.
                if matches!(error, StoreError::Timeout(_) | StoreError::Unreachable(_)) {
                    request::give_up_on(&route.shard);
                }
                self.shared.reporter.store_failed(error);
                let answer = self.fall_back(key, call);
                // Redis may have granted a hold, though we did not hear of it. That hold has to be released,
                // unless it is for a place which the outage mode has just granted under the same id.
                let is_in_use = call.rate.is_in_flight() && answer.verdict == Verdict::Allowed;
                if call.op.asks_permission() && !is_in_use {
                    self.store(call.rate).memory.backlog().abandon_hold(key.id(), call);
                }
                answer
            }
        }
    }

    /// A calendar rate is sent as the period that is running by our copy of Redis's clock. If that period
    /// is not running when Redis gets the call, the script changes nothing, and the call is sent again.
    pub(super) async fn ask_redis(
        &self,
        Remote { decisions, .. }: &Remote,
        route: &mut Route,
        key: &Key,
        call: Call,
    ) -> Result<Answer, StoreError> {
        let mut sent = call.at(|| self.shared.clock.now());
        let mut tries = 1;
        loop {
            let answer = decisions.call_via(route, key.id(), sent).await?;
            let has_missed =
                call.rate.calendar().is_some() && !sent.rate.period().contains(answer.now);
            if !has_missed || tries == MOST_TRIES_FOR_A_PERIOD {
                return Ok(answer);
            }
            sent = call.at(|| answer.now);
            tries += 1;
        }
    }

    /// Answers a call that was meant for Redis.
    fn fall_back(&self, key: &Key, call: Call) -> Answer {
        if matches!(call.op, Op::Release(_) | Op::Fail(_)) {
            // Redis may still have a hold that this call was to end.
            self.store(call.rate).memory.backlog().abandon_hold(key.id(), call);
        }
        // Redis may have made a refund already, and it must not be made twice.
        let op = if let Op::Refund(..) = call.op { Op::Peek(1) } else { call.op };
        self.decide_without_redis(key, Call { op, ..call })
    }

    /// Answers from memory if there is no Redis, and by the outage mode if there is one.
    pub fn decide_without_redis(&self, key: &Key, call: Call) -> Answer {
        let now = self.shared.clock.now();
        let answer = self.store(call.rate).memory.decide(key.id(), call, now);
        answer.unwrap_or_else(|| self.uncounted(now))
    }

    /// The answer to a call that can be counted neither in Redis nor in memory.
    fn uncounted(&self, now: Moment) -> Answer {
        if self.rules.keeps_counts {
            self.shared.reporter.store_failed(StoreError::MemoryFull);
        }
        let (verdict, source) = match self.policy.outage() {
            Outage::Refuse => (Verdict::Busy, Source::Unavailable),
            _ => (Verdict::Allowed, Source::Unmetered),
        };
        let next_lock = self.rules.lock_after(0);
        let log_only = self.rules.log_only;
        Answer { verdict, source, next_lock, log_only, ..Answer::allowed(0, now) }
    }

    pub(super) fn not_included(&self) -> Answer {
        Answer {
            verdict: Verdict::NeverFits,
            source: Source::NotIncluded,
            log_only: self.rules.log_only,
            ..Answer::allowed(0, self.shared.clock.now())
        }
    }

    /// Whether it is known, without asking Redis, that this peek would be refused.
    pub fn is_known_to_refuse(&self, key: &Key, peek: Call) -> bool {
        let answer = match self.shard(key, peek.rate) {
            Some(shard) if !shard.breaker.is_open() => {
                self.refusals.get(key.id(), peek, shard.breaker.outages(), &self.shared.clock)
            }
            _ => Some(self.decide_without_redis(key, peek)),
        };
        answer.is_some_and(|answer| !answer.is_allowed())
    }
}
