//! The path of every decision: the refusal cache, then Redis, then the outage mode.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;

use crate::{
    Event, Key, Outage, Outcome, Policy, Source, StoreError,
    clock::millis,
    limiter::Shared,
    memory::{Records, Refusals, Windows},
    policy::LONGEST,
    redis::Queue,
    report::PolicyReport,
    request,
    rules::{Op, Reading, Rules, Verdict, Window, wire},
};

/// How many records are written back at a time, so that live decisions get their turn.
const WRITE_BACK_CHUNK: usize = 64;

/// A reading, and where it came from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Answer {
    pub reading: Reading,
    pub source: Source,
}

/// The counters of one policy, wherever they are at the moment.
#[derive(Debug)]
pub(crate) struct Counter {
    pub policy: Policy,
    rules: Rules,
    memory: Memory,
    queue: Option<Queue>,
    refusals: Refusals,
    report: Arc<PolicyReport>,
    shared: Arc<Shared>,
}

#[derive(Debug)]
enum Memory {
    /// Stays empty when there is a Redis: an outage lets these keys through.
    Windows(Mutex<Windows>),
    Records(Mutex<Records>),
}

impl Counter {
    pub fn new(
        policy: Policy,
        rules: Rules,
        report: Arc<PolicyReport>,
        shared: Arc<Shared>,
    ) -> Self {
        let cap = shared.max_local_keys;
        // The digit is the version of the format in Redis.
        let (format, lua, memory) = if rules.ladder.is_empty() && policy.outage() == Outage::Allow {
            ("w1", wire::WINDOW_LUA, Memory::Windows(Windows::new(cap).into()))
        } else {
            let records = Records::new(rules.clone(), cap);
            ("r1", wire::RECORD_LUA, Memory::Records(records.into()))
        };
        let name = format!("{format}:{}", policy.name());
        let queue =
            (shared.redis.as_ref()).map(|r| Queue::start(r, &name, lua, wire::json(&rules)));
        let refusals = Refusals::new();
        Self { policy, rules, memory, queue, refusals, report, shared }
    }

    /// Always answers, and waits for Redis no longer than its timeout.
    pub async fn decide(&self, key: &Key, op: Op) -> Answer {
        let Some(queue) = &self.queue else {
            return self.without_redis(key, op);
        };
        let settles = matches!(op, Op::Release(_) | Op::Fail(_));
        let Some(turn) = queue.redis.breaker.closed() else {
            return self.after_failure(key, op, settles);
        };
        if !settles && let Some(reading) = self.refusals.get(key.id(), turn, &self.shared.clock) {
            return Answer { reading, source: Source::Cache };
        }
        if request::gave_up() {
            return self.after_failure(key, op, settles);
        }
        match self.in_redis(queue, key.id(), op).await {
            Ok(reading) => {
                if reading.is_refusal() {
                    self.refusals.remember(key.id(), turn, reading);
                }
                Answer { reading, source: Source::Redis }
            }
            Err(error) => {
                request::give_up();
                self.shared.reporter.store_failed(error);
                self.after_failure(key, op, true)
            }
        }
    }

    /// Answers from memory if there is no Redis, and by the outage mode if there is one.
    pub fn without_redis(&self, key: &Key, op: Op) -> Answer {
        if self.queue.is_none() || self.policy.outage() == Outage::LimitLocally {
            match self.in_memory(key.id(), op) {
                Ok(reading) => return Answer { reading, source: Source::Local },
                Err(error) => self.shared.reporter.store_failed(error),
            }
        }
        let now = self.shared.clock.now();
        let reading = Reading {
            next_lock: self.rules.lock_after(0),
            ..Window::default().read(&self.rules, Op::Look, now)
        };
        Answer { reading, source: Source::Unmetered }
    }

    /// For support, which must know when it has not reached the shared store.
    pub async fn administer(&self, key: &Key, op: Op) -> Result<Answer, StoreError> {
        let (reading, source) = match &self.queue {
            Some(queue) if queue.redis.breaker.is_open() => {
                return Err(queue.redis.breaker.last_cause());
            }
            Some(queue) => (self.in_redis(queue, key.id(), op).await?, Source::Redis),
            None => (self.in_memory(key.id(), op)?, Source::Local),
        };
        self.refusals.forget(key.id());
        Ok(Answer { reading, source })
    }

    pub async fn unlock(&self, key: &Key) -> Result<(), StoreError> {
        self.administer(key, Op::Unlock).await?;
        let (policy, subject) = (self.policy.name().into(), key.to_string());
        self.shared.reporter.emit(&Event::Unlocked { policy, subject });
        Ok(())
    }

    pub async fn block(&self, key: &Key, length: Duration) -> Result<(), StoreError> {
        let length = millis(length.min(LONGEST)).max(1);
        self.administer(key, Op::Block(length)).await.map(drop)
    }

    /// Counts a caller's final answer in the metrics and the events.
    pub fn report(&self, key: &Key, answer: Answer) {
        let outcome = match answer.reading.verdict {
            Verdict::Allowed => Outcome::Allowed,
            Verdict::Refused | Verdict::JustLocked => Outcome::Refused,
            Verdict::Busy => Outcome::Busy,
        };
        self.shared.reporter.decision(&self.policy, outcome, answer.source);
        let local_by_choice = answer.source == Source::Local && self.queue.is_none();
        if matches!(answer.source, Source::Local | Source::Unmetered) && !local_by_choice {
            self.report.fell_back();
        }
        if outcome == Outcome::Refused {
            self.report_violation(key, answer);
        }
    }

    pub fn report_violation(&self, key: &Key, answer: Answer) {
        self.report.violated(key, answer.reading.now);
    }

    pub fn mark_all_unsynced(&self) {
        if let Some(records) = self.fallback() {
            records.lock().mark_all_unsynced();
        }
    }

    /// Merges into Redis the records that it may have missed, and returns their number.
    pub async fn write_back(&self) -> Result<usize, StoreError> {
        let (Some(queue), Some(records)) = (&self.queue, self.fallback()) else {
            return Ok(0);
        };
        let ids = records.lock().take_unsynced();
        for (done, chunk) in ids.chunks(WRITE_BACK_CHUNK).enumerate() {
            // Every call carries the local record, so a look is enough.
            let looks = chunk.iter().map(|id| self.in_redis(queue, id, Op::Look));
            let mut errors = join_all(looks).await.into_iter().filter_map(Result::err);
            if let Some(error) = errors.find(|error| !matches!(error, StoreError::BadKey(_))) {
                let mut records = records.lock();
                for id in ids.iter().skip(done * WRITE_BACK_CHUNK) {
                    records.mark_unsynced(id);
                }
                return Err(error);
            }
        }
        Ok(ids.len())
    }

    async fn in_redis(&self, queue: &Queue, id: &str, op: Op) -> Result<Reading, StoreError> {
        if let Memory::Windows(_) = self.memory {
            let reply = queue.call(id, wire::window_command(op)).await?;
            return Ok(wire::read_window(&reply)?.read(&self.rules, op, reply.now));
        }
        let carried = self.fallback().map(|records| records.lock().carried(id));
        let command = wire::record_command(op, &carried.unwrap_or_default());
        let reply = queue.call(id, Some(command)).await?;
        let (verdict, record) = wire::read_record(&reply)?;
        if let Some(records) = self.fallback() {
            records.lock().learn(id, op, verdict, &record, reply.now);
        }
        Ok(record.read(&self.rules, verdict, reply.now))
    }

    fn in_memory(&self, id: &str, op: Op) -> Result<Reading, StoreError> {
        let now = self.shared.clock.now();
        match &self.memory {
            Memory::Windows(windows) => windows.lock().step(id, &self.rules, op, now),
            Memory::Records(records) => {
                let mut records = records.lock();
                let reading = records.step(id, op, now);
                if self.queue.is_some() {
                    records.mark_unsynced(id);
                }
                Ok(reading)
            }
        }
    }

    /// `reached_redis` says whether the operation's reservation may be held there.
    fn after_failure(&self, key: &Key, op: Op, reached_redis: bool) -> Answer {
        let answer = self.without_redis(key, op);
        if reached_redis
            && let Op::Reserve(hold) | Op::Release(hold) | Op::Fail(hold) = op
            && let Some(records) = self.fallback()
        {
            records.lock().abandon(key.id(), hold, answer.reading.now);
        }
        answer
    }

    /// The local copy of Redis's records, for a policy that limits from it in an outage.
    fn fallback(&self) -> Option<&Mutex<Records>> {
        match (&self.memory, self.policy.outage()) {
            (Memory::Records(records), Outage::LimitLocally) => Some(records),
            _ => None,
        }
    }
}
