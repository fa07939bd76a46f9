use super::{IdempotencyKey, Millis, Moment};
use crate::Rate;

/// One operation on one key, at some rate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Call {
    pub op: Op,
    pub rate: Rate,
    pub idempotency_key: Option<IdempotencyKey>,
}

impl Call {
    pub fn new(op: Op, rate: Rate) -> Self {
        Self { op, rate, idempotency_key: None }
    }

    /// See [`Rate::at`].
    pub fn at(self, now: impl FnOnce() -> Moment) -> Self {
        Self { rate: self.rate.at(now), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Op {
    /// Asks whether so many points would fit, and spends nothing.
    Peek(u32),
    /// Spends so many points if they all fit, and else none.
    Spend(u32),
    /// Counts points whether or not they fit, because the work is done: it cost more than its estimate,
    /// or it was admitted while the store was down. They count as spent `at` that time, or now if that
    /// is earlier. The `receipt` is that of the spend which admitted the work.
    Add { points: u32, at: Moment, receipt: Receipt },
    /// Gives back so many points of the spend that got this receipt.
    Refund { points: u32, receipt: Receipt },
    /// Makes a hold, for work in flight or for an attempt at a guard, if there is room for one.
    Reserve(Id),
    /// Makes a hold last longer. If the hold is missing it is added, even beyond the limit, because its
    /// work is running already.
    Renew(Id),
    /// Ends a hold.
    Release(Id),
    /// Counts a failure, and ends the hold of its attempt if it had one.
    Fail(Option<Id>),
}

impl Op {
    /// Whether it asks if the caller may go ahead. The others report what the caller has done.
    pub fn asks_permission(self) -> bool {
        matches!(self, Self::Peek(_) | Self::Spend(_) | Self::Reserve(_))
    }

    /// Whether it reports points that must be counted exactly once.
    pub fn reports_points(self) -> bool {
        matches!(self, Self::Add { .. } | Self::Refund { .. } | Self::Fail(_))
    }

    /// The points that its answer is about.
    pub fn cost(self) -> u32 {
        match self {
            Self::Peek(cost) | Self::Spend(cost) => cost,
            _ => 1,
        }
    }

    /// The hold that it makes, renews or ends.
    pub fn hold(self) -> Option<Id> {
        match self {
            Self::Reserve(hold) | Self::Renew(hold) | Self::Release(hold) => Some(hold),
            Self::Fail(hold) => hold,
            _ => None,
        }
    }

    pub fn receipt(self) -> Option<Receipt> {
        match self {
            Self::Add { receipt, .. } | Self::Refund { receipt, .. } => Some(receipt),
            _ => None,
        }
    }

    /// The op to run in its place if it must neither count anything nor make a hold.
    pub fn without_counting(self) -> Self {
        match self {
            Self::Fail(Some(hold)) => Self::Release(hold),
            _ => Self::Peek(self.cost()),
        }
    }
}

/// Says where spent points went, so that a refund takes back those points and no others.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Receipt {
    pub points: u32,
    pub spent_at: Moment,
    /// When the bucket that took the points began, or the newest of the windows that did.
    pub began: Millis,
    /// For a smooth rate: the bucket's level after the spend, plus all that it had refunded by then.
    pub level: f64,
    pub counted_in: CountedIn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum CountedIn {
    Store,
    /// In this process. If there is a store, a write-back adds the points to it.
    #[default]
    Memory,
    /// In this process, after the store's reply was lost. The store may or may not have the points, so
    /// they are neither added to it nor refunded from it.
    MemoryAndMaybeStore,
}

/// Names a hold, or a call that must count once. It is below 2^53, so that a double holds it exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Id(pub u64);

impl Id {
    pub fn random() -> Self {
        Self(fastrand::u64(..1 << 53))
    }
}
