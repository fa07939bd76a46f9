//! The path of every decision: the refusal cache, then Redis, then the outage mode.

use super::Counter;
use crate::{
    Key, Outage, Source, StoreError,
    answer::Answer,
    request,
    rules::{Call, Op, Reading, Verdict},
};

impl Counter {
    /// Always answers, and waits for Redis no longer than its timeout.
    pub async fn decide(&self, key: &Key, call: Call) -> Answer {
        let (store, id, clock) = (self.store(call.terms), key.id(), &self.shared.clock);
        let Some(queue) = &store.queue else {
            return self.without_redis(key, call);
        };
        let Some(turn) = queue.redis.breaker.closed() else {
            return self.after_failure(key, call, false);
        };
        if let Some(reading) = self.refusals.get(id, call, turn, clock) {
            return self.answer(reading, Source::Cache);
        }
        if request::gave_up_on(&queue.redis) {
            return self.after_failure(key, call, false);
        }
        match store.ask(queue, id, call).await {
            Ok(reading) => {
                self.refusals.update(id, call, turn, reading);
                self.answer(reading, Source::Redis)
            }
            Err(error) => {
                // An error that Redis itself gave came quickly, and may concern this key alone.
                if matches!(error, StoreError::Timeout(_) | StoreError::Unreachable(_)) {
                    request::give_up_on(&queue.redis);
                }
                self.shared.reporter.store_failed(error);
                self.after_failure(key, call, true)
            }
        }
    }

    /// Answers from memory if there is no Redis, and by the outage mode if there is one.
    pub fn without_redis(&self, key: &Key, call: Call) -> Answer {
        let (store, now) = (self.store(call.terms), self.shared.clock.now());
        if store.queue.is_none() || self.policy.outage().counts() {
            match store.memory.step(key.id(), call, now) {
                Ok(reading) => return self.local_answer(call, reading),
                Err(error) => self.shared.reporter.store_failed(error),
            }
        } else if let Some(lock) = store.memory.known_lock(key.id(), call, now) {
            return self.answer(lock, Source::Local);
        }
        let (verdict, source) = match self.policy.outage() {
            Outage::Refuse => (Verdict::Busy, Source::Unavailable),
            _ => (Verdict::Allowed, Source::Unmetered),
        };
        self.answer(Reading::uncounted(verdict, now, store.rules.lock_after(0)), source)
    }

    fn after_failure(&self, key: &Key, call: Call, was_sent: bool) -> Answer {
        // A refund that was sent may have been made, and must not be made twice.
        let op = if let Op::Refund(_) = call.op { Op::Look(1) } else { call.op };
        let answer = self.without_redis(key, Call { op, ..call });
        // Redis may hold a reservation that this call made, or was to settle.
        if was_sent || !op.is_question() {
            self.store(call.terms).memory.unanswered(key.id(), op, answer.reading.now);
        }
        answer
    }

    /// The refusal that `call` would meet, if that is known without asking Redis.
    pub fn foreseen_refusal(&self, key: &Key, call: Call) -> Option<Answer> {
        let look = Call { op: Op::Look(call.op.cost()), ..call };
        let answer = match self.shared.redis.as_ref().and_then(|redis| redis.breaker.closed()) {
            Some(turn) => {
                let cached = self.refusals.get(key.id(), look, turn, &self.shared.clock);
                self.answer(cached?, Source::Cache)
            }
            None => self.without_redis(key, look),
        };
        Some(answer).filter(|answer| !answer.is_allowed())
    }

    /// Memory is `Busy` for a spend only if it is more than this process's part of the limit.
    fn local_answer(&self, call: Call, reading: Reading) -> Answer {
        let needs_redis = reading.verdict == Verdict::Busy && !matches!(call.op, Op::Reserve(_));
        self.answer(reading, if needs_redis { Source::Unavailable } else { Source::Local })
    }

    pub(super) fn answer(&self, reading: Reading, source: Source) -> Answer {
        Answer { reading, source, log_only: self.policy.is_log_only() }
    }
}
