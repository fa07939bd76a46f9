use serde::{Deserialize, Serialize};

use crate::{
    Rate,
    clock::{Millis, millis},
};

/// One operation on one key, at some rate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub op: Op,
    pub terms: Terms,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "op", content = "arg", rename_all = "lowercase")]
pub(crate) enum Op {
    /// Asks whether so many points would fit, and spends nothing.
    Look(u32),
    /// As a look at one point, by someone whose rate may not be the one in force. So it does not
    /// even cut a running window to that rate's length.
    Show,
    /// Spends so many points if they all fit, and else none.
    Spend(u32),
    /// Spends so many points whether or not they fit.
    Owe(u32),
    Refund(Refund),
    Reserve(HoldId),
    Release(HoldId),
    Fail(HoldId),
    Unlock,
    Block(Millis),
}

impl Op {
    /// Whether it asks for permission, as opposed to reporting what was done.
    pub fn is_question(self) -> bool {
        matches!(self, Self::Look(_) | Self::Spend(_) | Self::Reserve(_))
    }

    /// The points that its answer is about.
    pub fn cost(self) -> u32 {
        match self {
            Self::Look(cost) | Self::Spend(cost) => cost,
            _ => 1,
        }
    }
}

/// A [`Rate`] in the units that the rules use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Terms {
    pub limit: u32,
    pub window: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub burst: Option<u32>,
}

impl Terms {
    /// The most points that can be spent at once.
    pub fn capacity(self) -> u32 {
        self.burst.unwrap_or(self.limit)
    }

    /// What falls to one of `instances` processes: rounded down, but at least one point.
    pub fn part(self, instances: u32) -> Self {
        let part = |points: u32| (points / instances).max(1);
        match self.burst {
            None => Self { limit: part(self.limit), ..self },
            Some(burst) => {
                let window = self.window.saturating_mul(instances.into());
                Self { window, burst: Some(part(burst)), ..self }
            }
        }
    }
}

impl From<Rate> for Terms {
    fn from(rate: Rate) -> Self {
        Self { limit: rate.limit(), window: millis(rate.window()), burst: rate.burst() }
    }
}

/// Gives `points` of an earlier spend back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Refund {
    pub points: u32,
    pub receipt: Receipt,
    /// The record's revision at the spend.
    pub revision: u64,
}

/// Where spent points went, so that a refund takes those and no others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Receipt {
    /// When the window, or whatever else took them, began.
    pub began: u64,
    /// Whatever else the algorithm needs to find them.
    pub marks: [f64; 2],
}

/// Names a reservation. Below 10^14, so that it passes through Lua's JSON unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HoldId(u64);

impl HoldId {
    pub fn random() -> Self {
        Self(fastrand::u64(..10_u64.pow(14)))
    }
}
