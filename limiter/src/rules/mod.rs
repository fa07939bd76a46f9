//! The rules, as pure functions of a state, an operation and a time.
//!
//! They exist twice: here for memory, and in the Lua file of the same name for Redis. A property
//! test holds the two together.
//!
//! | State      | Used by                                   | Why                              |
//! |------------|-------------------------------------------|----------------------------------|
//! | [`Window`] | quotas that allow during an outage        | one integer, as cheap as it gets |
//! | [`Record`] | guards, and quotas that limit locally     | can be merged after an outage    |

mod history;
mod record;
mod window;
pub(crate) mod wire;

use std::time::Duration;

use serde::Serialize;

pub(crate) use self::{
    history::History,
    record::{Hold, Record},
    window::Window,
};
use crate::{
    Ladder, Rate,
    clock::{Millis, millis},
};

/// How long a reservation lasts if nobody settles it.
const HOLD_FOR: Duration = Duration::from_secs(30);

/// How long after a lock ends it still makes the next one longer.
const REMEMBER_LOCKS_FOR: Duration = Duration::from_secs(24 * 3600);

/// One policy's numbers, in the form that both sets of rules read.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Rules {
    pub limit: u32,
    pub window: Millis,
    /// Empty for a quota.
    pub ladder: Vec<Millis>,
    pub hold_for: Millis,
    pub remember_locks_for: Millis,
}

impl Rules {
    pub fn new(rate: Rate, ladder: Option<&Ladder>) -> Self {
        let steps = ladder.map_or(&[][..], Ladder::steps);
        Self {
            limit: rate.limit(),
            window: millis(rate.window()),
            ladder: steps.iter().copied().map(millis).collect(),
            hold_for: millis(HOLD_FOR),
            remember_locks_for: millis(REMEMBER_LOCKS_FOR),
        }
    }

    /// The length of the lock that follows `step` earlier ones.
    pub fn lock_after(&self, step: u32) -> Millis {
        let next = self.ladder.get(step as usize).or(self.ladder.last());
        next.copied().unwrap_or_default()
    }
}

/// Names a reservation. Below 10^14, so that it passes through Lua's JSON unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
pub(crate) struct HoldId(u64);

impl HoldId {
    pub fn random() -> Self {
        Self(fastrand::u64(..10_u64.pow(14)))
    }
}

/// Something to do to one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "op", content = "arg", rename_all = "lowercase")]
pub(crate) enum Op {
    Look,
    Hit,
    Reserve(HoldId),
    Release(HoldId),
    Fail(HoldId),
    Unlock,
    Block(Millis),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Allowed,
    Refused,
    /// Refused, by a lock that this very failure started.
    JustLocked,
    /// Reservations hold every point that is left.
    Busy,
}

/// Where a key stands after an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reading {
    pub verdict: Verdict,
    pub remaining: u32,
    pub now: Millis,
    /// When the lock ends, or else the window. `now` if there is neither.
    pub resets_at: Millis,
    /// How long the next lock would last.
    pub next_lock: Millis,
    /// Whether the refusal comes from support, not from the limit.
    pub blocked: bool,
}

impl Reading {
    pub fn is_refusal(&self) -> bool {
        matches!(self.verdict, Verdict::Refused | Verdict::JustLocked)
    }
}
