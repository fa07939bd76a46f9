use parking_lot::Mutex;

use super::Table;
use crate::{
    clock::{Clock, Millis, Moment},
    rules::{Call, Reading, Terms, Verdict},
};

/// Also the longest that another instance's unlock or refund goes unnoticed.
const KEEP_FOR: Millis = 1000;
const CAP: usize = 10_000;

/// Keys that Redis has just refused, so that a flood costs it one call a second.
#[derive(Debug)]
pub(crate) struct Refusals(Mutex<Table<Refusal>>);

#[derive(Debug)]
struct Refusal {
    reading: Reading,
    question: Question,
}

/// A refusal answers only the same cost at the same rate, and only until the next outage.
#[derive(Debug, PartialEq, Eq)]
struct Question {
    cost: u32,
    terms: Terms,
    breaker_turn: u64,
}

impl Question {
    fn new(call: Call, breaker_turn: u64) -> Self {
        Self { cost: call.op.cost(), terms: call.terms, breaker_turn }
    }
}

impl Refusal {
    fn expires(&self) -> Moment {
        self.reading.retry_at.min(self.reading.now.plus(KEEP_FOR))
    }
}

impl Refusals {
    pub fn new() -> Self {
        Self(Mutex::new(Table::new(CAP)))
    }

    pub fn get(&self, id: &str, call: Call, breaker_turn: u64, clock: &Clock) -> Option<Reading> {
        if !call.op.is_question() {
            return None;
        }
        let mut table = self.0.lock();
        let refusal = table.get_mut(id)?;
        // The clock trails Redis's by the trip of an answer; time must not run backwards.
        let now = clock.now().max(refusal.reading.now);
        if refusal.question != Question::new(call, breaker_turn) || refusal.expires() <= now {
            table.remove(id);
            return None;
        }
        Some(Reading { verdict: Verdict::Refused, now, ..refusal.reading })
    }

    /// Takes note of what Redis answered.
    pub fn update(&self, id: &str, call: Call, breaker_turn: u64, reading: Reading) {
        if reading.is_refusal() {
            let mut table = self.0.lock();
            if table.has_room(reading.now.millis(), |refusal| refusal.expires().millis()) {
                table.insert(id, Refusal { reading, question: Question::new(call, breaker_turn) });
            }
        } else if !call.op.is_question() {
            self.forget(id);
        }
    }

    pub fn forget(&self, id: &str) {
        self.0.lock().remove(id);
    }
}
