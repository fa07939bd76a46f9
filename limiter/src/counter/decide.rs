//! The path of every decision: the refusal cache, then the store, then the outage mode.

use super::{Counter, Remote};
use crate::{
    Key, Rate, StoreError, request,
    rules::{Answer, Call, CountedIn, IdempotencyKey, Source, Verdict},
    store::Failure,
};

/// How often to send a calendar call that the store says is outside its period.
const MOST_TRIES_FOR_A_PERIOD: u32 = 3;

impl Counter {
    /// Always answers. It waits no longer than the timeout for a shard that is silent.
    pub async fn decide(&self, key: &Key, mut call: Call) -> Answer {
        if call.rate == Rate::NOT_INCLUDED {
            return self.not_included();
        }
        if let Some(wait) = self.wait_for_the_recorded_locks() {
            wait.await;
        }
        if let Some(mark) = key.mark {
            return self.answer_by_the_mark(key, mark);
        }
        let Some(remote) = &self.remote else {
            return self.decide_without_the_store(key, &call, false);
        };
        let (shard, clock) = (remote.records.in_store.shard(key.id()), &self.clock);
        if shard.breaker.is_open() {
            return self.decide_without_the_store(key, &call, false);
        }
        let outages = shard.breaker.outages();
        if let Some(answer) = self.refusals.get(key.id(), &call, outages, clock) {
            return answer;
        }
        if request::gave_up_on(&shard) {
            // An earlier call of this `per_request` has waited in vain already.
            return self.decide_without_the_store(key, &call, false);
        }

        // With an idempotency key, the call can be sent again if its reply is lost.
        let first_sent = call.op.reports_points().then(|| clock.now());
        call.idempotency_key = first_sent.map(|_| IdempotencyKey::random());
        match self.ask_the_store(remote, key, &call).await {
            Ok(answer) => {
                self.refusals.update(key.id(), &call, outages, clock, answer);
                self.copies.refund_the_share(key.id(), &call, answer.now);
                answer
            }
            Err(Failure { error, may_have_run }) => {
                // The other errors come at once and may concern this key alone, so the next call may try.
                if matches!(error, StoreError::Timeout(_) | StoreError::Unreachable(_)) {
                    request::give_up_on(&shard);
                }
                self.shared.reporter.store_failed(self.store, error);
                call.idempotency_key =
                    call.idempotency_key.map(|key| IdempotencyKey { first_sent, ..key });
                self.decide_without_the_store(key, &call, may_have_run)
            }
        }
    }

    async fn ask_the_store(
        &self,
        remote: &Remote,
        key: &Key,
        call: &Call,
    ) -> Result<Answer, Failure> {
        remote.catch_up(key).await?;

        // A calendar rate is sent as the period that is running by our copy of the store's clock. If that
        // period is not running when the store gets the call, it changes nothing, and the call is sent again.
        let mut sent = call.at(|| self.clock.now());
        let mut tries = 1;
        loop {
            let mut answer = remote.records.in_store.call(key.id(), &sent).await?;
            let has_missed = call.rate.calendar().is_some() && !sent.rate.is_running(answer.now);
            if !has_missed || tries == MOST_TRIES_FOR_A_PERIOD {
                answer.receipt.counted_in = CountedIn::Store;
                return Ok(answer);
            }
            sent = call.at(|| answer.now);
            tries += 1;
        }
    }

    /// Answers from memory if there is no store, and by the outage mode if there is one. If the call
    /// `may_have_run`, it was sent to the store and its reply was lost.
    pub fn decide_without_the_store(&self, key: &Key, call: &Call, may_have_run: bool) -> Answer {
        let now = self.clock.now();
        let call = call.at(|| now);
        if self.remote.is_none() {
            return self.copies.decide(key.id(), &call, now);
        }
        if !call.op.asks_permission() {
            self.refusals.forget(key.id());
        }
        self.copies.decide_in_an_outage(key.id(), &call, may_have_run, now)
    }

    pub(super) fn not_included(&self) -> Answer {
        Answer {
            verdict: Verdict::NeverFits,
            source: Source::NotIncluded,
            log_only: self.rules().log_only,
            ..Answer::allowed(0, self.clock.now())
        }
    }

    /// Whether it is known, without asking the store, that this peek would be refused.
    pub fn is_known_to_refuse(&self, key: &Key, peek: &Call) -> bool {
        if let Some(mark) = key.mark {
            return !self.answer_by_the_mark(key, mark).is_allowed();
        }
        let shard = self.remote.as_ref().map(|remote| remote.records.in_store.shard(key.id()));
        let answer = match shard {
            Some(shard) if !shard.breaker.is_open() => {
                self.refusals.get(key.id(), peek, shard.breaker.outages(), &self.clock)
            }
            _ => Some(self.decide_without_the_store(key, peek, false)),
        };
        answer.is_some_and(|answer| !answer.is_allowed())
    }
}
