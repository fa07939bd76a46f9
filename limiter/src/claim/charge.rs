use std::sync::Arc;

use super::part::{Answered, AnsweredParts, Part, settle_each};
use crate::{Decision, Policy, Quota};

/// The points that a [`Claim`](crate::Claim) spent, and the places that it took for
/// [work in flight](crate::Rate::in_flight). Dropping it leaves the points spent, and frees the places.
///
/// A drop sends the release to the store ahead of this process's next claim. So that claim finds the place
/// free, and other instances do a moment later. If the place was being renewed just then, it takes one
/// more trip to the store. Settling and refunding also free the places, and wait for the release.
///
/// Settling and refunding take the charge, so neither can be done twice:
///
/// ```compile_fail,E0382
/// async fn twice(charge: limiter::Charge) {
///     charge.refund().await;
///     charge.refund().await;
/// }
/// ```
///
/// Points go back only to the window that they came from, and under a smooth rate only if they have
/// not come back by themselves. A settlement that is made during an outage is sent when the store is
/// back, in every outage mode. Another instance that has just refused the key may go on refusing it for up to a second.
#[derive(Debug)]
pub struct Charge {
    pub(crate) parts: AnsweredParts,
    /// Whether the claim gave any limit a cost, even one that has been settled since.
    has_a_cost: bool,
}

impl Charge {
    pub(super) fn new(parts: AnsweredParts) -> Self {
        let has_a_cost = parts.iter().any(|answered| answered.part.cost.is_some());
        Self { parts, has_a_cost }
    }

    /// Replaces the estimate with what the work really cost, and returns the new
    /// [`decisions`](Self::decisions). If a limit's count does not change, the store is not asked, and its
    /// figures are still those of the spend.
    ///
    /// The cost applies to each limit that was given a [cost](crate::Claim::cost), or to all if none
    /// was. To give each limit a figure of its own, use [`settle_one`](Self::settle_one).
    ///
    /// An overrun is counted even beyond the limit, and so delays later calls: until the
    /// window that is running now ends, or under a smooth rate until it is paid off.
    ///
    /// A charge that is settled after its period refunds nothing. If it cost more than its estimate, a calendar
    /// rate counts the excess in the new period, and a [`Rate::until`](crate::Rate::until) does not count it.
    ///
    /// Once it has been polled, it is finished even if its future is dropped. So is a refund.
    pub async fn settle(self, actual: u32) -> Vec<(Policy, Decision)> {
        let Self { parts, has_a_cost } = self;
        let applies_to =
            |part: &Part| part.cost.is_some() || !has_a_cost || part.rate.is_in_flight();
        let settled = settle_each(parts, |part| applies_to(part).then_some(actual)).await;
        settled.iter().map(Answered::decision).collect()
    }

    /// Like [`settle`](Self::settle), for the limit of one `quota`. That limit then leaves the charge, so
    /// nothing settles or refunds it again. If the charge has no such limit, this returns `None`.
    pub async fn settle_one(&mut self, quota: &Quota, actual: u32) -> Option<Decision> {
        let is_chosen = |answered: &Answered| Arc::ptr_eq(&answered.part.counter, &quota.counter);
        let (chosen, others) = self.parts.drain(..).partition(is_chosen);
        self.parts = others;
        let settled = settle_each(chosen, |_| Some(actual)).await;
        settled.first().map(|answered| Decision(answered.answer))
    }

    /// Gives all the points back, to every limit, and returns the new [`decisions`](Self::decisions).
    pub async fn refund(self) -> Vec<(Policy, Decision)> {
        settle_each(self.parts, |_| Some(0)).await.iter().map(Answered::decision).collect()
    }

    /// Where each limit stood after the charge, with its policy at the rate of the claim.
    pub fn decisions(&self) -> impl Iterator<Item = (Policy, Decision)> {
        self.parts.iter().map(Answered::decision)
    }
}
