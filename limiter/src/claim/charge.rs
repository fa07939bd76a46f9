use super::part::{Answered, AnsweredParts, settle_all};
use crate::{Decision, Policy};

/// The points that a [`Claim`](crate::Claim) spent. Drop it to leave them spent.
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
/// not come back by themselves. An outage between the charge and its refund may lose the refund.
/// Another instance that has just refused the key may go on refusing it for up to a second.
#[derive(Debug)]
pub struct Charge(pub(super) AnsweredParts);

impl Charge {
    /// Replaces the estimate with what the work really cost.
    ///
    /// That applies to each limit that was given a [cost](crate::Claim::cost), or to all if none
    /// was. An overrun is counted even beyond the limit, and so delays later calls: until the
    /// window that is running now ends, or under a smooth rate until it is paid off.
    ///
    /// Once it has been polled, it is finished even if its future is dropped. So is a refund.
    pub async fn settle(self, actual: u32) {
        let mut parts = self.0;
        let any_has_a_cost = parts.iter().any(|answered| answered.part.cost.is_some());
        parts.retain(|answered| answered.part.cost.is_some() || !any_has_a_cost);
        settle_all(parts, actual).await;
    }

    /// Gives all the points back, to every limit.
    pub async fn refund(self) {
        settle_all(self.0, 0).await;
    }

    /// Where each limit stood after the charge, with its policy at the rate of the claim.
    pub fn decisions(&self) -> impl Iterator<Item = (Policy, Decision)> {
        self.0.iter().map(Answered::decision)
    }
}
