use super::part::{Answered, AnsweredParts};
use crate::{Decision, Policy, per_request};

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
pub struct Charge {
    pub(super) parts: AnsweredParts,
}

impl Charge {
    pub(super) fn new(parts: AnsweredParts) -> Self {
        Self { parts }
    }

    /// Replaces the estimate with what the work really cost.
    ///
    /// That applies to each limit that was given a [cost](crate::Claim::cost), or to all if none
    /// was. An overrun is counted even beyond the limit, and so delays later calls: until the
    /// window that is running now ends, or under a smooth rate until it is paid off.
    pub async fn settle(self, actual: u32) {
        let any_cost = self.parts.iter().any(|answered| answered.part.cost.is_some());
        self.settle_where(actual, |answered| answered.part.cost.is_some() || !any_cost).await;
    }

    /// Gives all the points back, to every limit.
    pub async fn refund(self) {
        self.settle_where(0, |_| true).await;
    }

    /// Where each limit stood after the charge, with its policy at the rate of the claim.
    pub fn decisions(&self) -> impl Iterator<Item = (Policy, Decision)> {
        self.parts.iter().map(Answered::decision)
    }

    async fn settle_where(mut self, actual: u32, applies: impl Fn(&Answered) -> bool) {
        per_request(async {
            for part in &mut self.parts {
                if applies(part) {
                    part.settle(actual).await;
                }
            }
        })
        .await;
    }
}
