use serde::{Deserialize, Serialize};

use super::{Millis, Moment};
use crate::Rate;

/// One operation on one key, at some rate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Call {
    pub op: Op,
    pub rate: Rate,
}

impl Call {
    /// See [`Rate::at`].
    pub fn at(self, now: impl FnOnce() -> Moment) -> Self {
        Self { rate: self.rate.at(now), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Op {
    /// Asks whether so many points would fit, and spends nothing.
    Peek(u32),
    /// A peek at one point by support staff. Their settings may have another rate than the servers', so
    /// unlike a peek it never corrects the dates that Redis has stored.
    Show,
    /// Spends so many points if they all fit, and else none.
    Spend(u32),
    /// Spends so many points whether or not they fit, because the work cost more than its estimate.
    Overrun(u32),
    /// Gives back so many points of the spend that got this receipt.
    Refund(u32, Receipt),
    /// Holds a place for work in flight, or one of a guard's points for an attempt.
    Reserve(HoldId),
    /// Makes a hold last longer. If the hold is missing it is added, even beyond the limit, because its
    /// work is running already.
    Renew(HoldId),
    /// Ends a hold.
    Release(HoldId),
    /// Counts a failure, and ends the hold of its attempt if it had one.
    Fail(Option<HoldId>),
}

impl Op {
    /// Whether it asks if the caller may go ahead. The others report what the caller has done.
    pub fn asks_permission(self) -> bool {
        matches!(self, Self::Peek(_) | Self::Spend(_) | Self::Reserve(_))
    }

    /// The points that its answer is about.
    pub fn cost(self) -> u32 {
        match self {
            Self::Peek(cost) | Self::Spend(cost) => cost,
            _ => 1,
        }
    }

    /// The hold that it makes, renews or ends.
    pub fn hold(self) -> Option<HoldId> {
        match self {
            Self::Reserve(hold) | Self::Renew(hold) | Self::Release(hold) => Some(hold),
            Self::Fail(hold) => hold,
            _ => None,
        }
    }

    /// The op to run in its place while the key is locked. Nothing is spent, reserved or counted as a
    /// failure then, so retries never extend a lock.
    pub fn while_locked(self) -> Self {
        match self {
            Self::Spend(_) | Self::Reserve(_) | Self::Fail(None) => Self::Peek(self.cost()),
            Self::Fail(Some(hold)) => Self::Release(hold),
            _ => self,
        }
    }
}

/// Says where spent points went, so that a refund takes back those points and no others.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Receipt {
    /// When the window or the bucket that took them began.
    pub began: u64,
    /// For a smooth rate, two figures that tell how much of the spend is still in the bucket.
    pub marks: [f64; 2],
}

/// A place for work in flight, or one of a guard's points that an attempt has reserved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub id: HoldId,
    /// When it ends by itself, in case its process has died.
    pub lapses: Millis,
}

/// Names a hold. It is below 10^14, so that it passes through Lua's JSON unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HoldId(pub u64);

impl HoldId {
    pub fn random() -> Self {
        Self(fastrand::u64(..10_u64.pow(14)))
    }
}
