use parking_lot::Mutex;

use super::Table;
use crate::{
    clock::{Clock, Millis},
    rules::{Reading, Verdict},
};

/// Also the longest that another instance's unlock goes unnoticed.
const KEEP_FOR: Millis = 1000;
const CAP: usize = 10_000;

/// Keys that Redis has just refused, so that a flood costs it one call a second.
#[derive(Debug)]
pub(crate) struct Refusals(Mutex<Table<Refusal>>);

#[derive(Debug)]
struct Refusal {
    reading: Reading,
    /// The breaker's turn when Redis said so. An outage since then voids the entry.
    turn: u64,
}

impl Refusal {
    fn expires(&self) -> Millis {
        self.reading.resets_at.min(self.reading.now + KEEP_FOR)
    }
}

impl Refusals {
    pub fn new() -> Self {
        Self(Mutex::new(Table::new(CAP)))
    }

    pub fn get(&self, id: &str, turn: u64, clock: &Clock) -> Option<Reading> {
        let mut table = self.0.lock();
        let refusal = table.get_mut(id)?;
        // The clock trails Redis's by the trip of an answer; time must not run backwards.
        let now = clock.now().max(refusal.reading.now);
        if refusal.turn != turn || refusal.expires() <= now {
            table.remove(id);
            return None;
        }
        Some(Reading { verdict: Verdict::Refused, now, ..refusal.reading })
    }

    pub fn remember(&self, id: &str, turn: u64, reading: Reading) {
        let refusal = Refusal { reading, turn };
        (self.0.lock()).insert(id, refusal, reading.now, Refusal::expires);
    }

    pub fn forget(&self, id: &str) {
        self.0.lock().remove(id);
    }
}
