//! What a rule decides, apart from where it runs: pure functions of a state, a call and a time.
//!
//! The state of a key is a [`Record`]. It has [`Locks`], which work alike for every policy, and a
//! count, which belongs to an [`Algorithm`].
//!
//! Every rule exists twice: here for memory, and in the Lua file of the same name for Redis. A
//! property test holds the two together.

mod algorithm;
mod call;
mod locks;
mod reading;
mod record;

use std::time::Duration;

use serde::Serialize;

pub(crate) use self::{
    algorithm::{Algorithm, Format, Payload, Usage},
    call::{Call, HoldId, Op, Receipt, Refund, Terms},
    locks::{Locks, keep_unbeaten},
    reading::{Reading, Verdict},
    record::Record,
};
use crate::{
    Ladder, Rate,
    clock::{Millis, millis},
};

/// How long a reservation lasts if nobody settles it.
const HOLD_FOR: Duration = Duration::from_secs(30);

/// How long after a lock ends it still makes the next one longer.
const REMEMBER_LOCKS_FOR: Duration = Duration::from_secs(24 * 3600);

/// One policy's numbers, in the form that both Rust and Lua read.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Rules {
    /// For calls that bring no rate of their own.
    pub terms: Terms,
    /// Empty for a quota.
    pub ladder: Vec<Millis>,
    pub hold_for: Millis,
    pub remember_locks_for: Millis,
}

impl Rules {
    pub fn new(rate: Rate, ladder: Option<&Ladder>) -> Self {
        let steps = ladder.map_or(&[][..], Ladder::steps);
        Self {
            terms: rate.into(),
            ladder: steps.iter().copied().map(millis).collect(),
            hold_for: millis(HOLD_FOR),
            remember_locks_for: millis(REMEMBER_LOCKS_FOR),
        }
    }

    /// `op` at the policy's own rate.
    pub fn call(&self, op: Op) -> Call {
        Call { op, terms: self.terms }
    }

    /// The length of the lock that follows `step` earlier ones.
    pub fn lock_after(&self, step: u32) -> Millis {
        let next = self.ladder.get(step as usize).or(self.ladder.last());
        next.copied().unwrap_or_default()
    }
}
