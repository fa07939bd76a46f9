use std::{error::Error, fmt, time::Duration};

use super::part::Answered;
use crate::{Decision, Policy, Source, decision::whole_seconds};

/// Why a [`Claim`](crate::Claim) spent nothing. It displays as a sentence for the caller.
#[derive(Clone, Debug)]
pub struct Refusal(pub(super) Vec<Answered>);

/// What a refused caller can do. Waits are rounded up to the millisecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// Over a limit, or blocked. This is the longest of the waits.
    Wait(Duration),
    /// The cost is more than a limit ever holds, so no wait will help.
    NeverFits,
    /// Over no limit, but the store is down and a policy cannot do without it. Try again after this.
    StoreDown(Duration),
    /// A rate is [`NOT_INCLUDED`](crate::Rate::NOT_INCLUDED), so only another plan will help.
    NotIncluded,
}

impl Refusal {
    /// If limits refused for different reasons: `NotIncluded` first, then `NeverFits`, `Wait` and
    /// `StoreDown`.
    pub fn reason(&self) -> Reason {
        let longest = self.refusing().filter_map(|part| part.answer.wait()).max();
        let millis = longest.unwrap_or_default().as_micros().div_ceil(1000).max(1);
        let wait = Duration::from_millis(millis as u64);
        if self.refusing().any(|part| part.answer.source == Source::NotIncluded) {
            Reason::NotIncluded
        } else if self.refusing().any(|answered| answered.part.can_never_fit()) {
            Reason::NeverFits
        } else if self.refusing().all(|part| part.answer.source == Source::Unavailable) {
            Reason::StoreDown(wait)
        } else {
            Reason::Wait(wait)
        }
    }

    /// The wait in the [reason](Self::reason). `None` if no wait will help.
    pub fn retry_after(&self) -> Option<Duration> {
        match self.reason() {
            Reason::Wait(wait) | Reason::StoreDown(wait) => Some(wait),
            Reason::NeverFits | Reason::NotIncluded => None,
        }
    }

    /// The name of each limit that refused.
    pub fn policies(&self) -> impl Iterator<Item = &str> {
        self.refusing().map(|answered| answered.part.counter.policy.name())
    }

    /// Where each limit of the claim stands, with its policy at the rate of the claim.
    pub fn decisions(&self) -> impl Iterator<Item = (Policy, Decision)> {
        self.0.iter().map(Answered::decision)
    }

    pub(super) fn refusing(&self) -> impl Iterator<Item = &Answered> {
        self.0.iter().filter(|part| !part.answer.is_allowed())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for answered in self.refusing() {
            let Answered { part, answer, .. } = answered;
            let name = part.counter.policy.name();
            if answer.source == Source::NotIncluded {
                return write!(f, "Your plan does not include {name}.");
            }
            if answer.lock_step.is_some() && !part.can_never_fit() {
                write!(f, "You are blocked from {name}. ")?;
                continue;
            }
            let cost = part.points();
            write!(f, "The {name} limit of {} ", part.rate)?;
            match answer.remaining {
                _ if part.can_never_fit() => write!(f, "can never fit a cost of {cost}. "),
                _ if answer.source == Source::Unavailable => write!(f, "cannot be checked now. "),
                _ if !part.rate.is_running(answer.now) => write!(f, "has ended. "),
                _ if answered.lacks_a_place() => write!(f, "is in full use. "),
                0 => write!(f, "is spent. "),
                left => write!(f, "has {left} left, and this costs {cost}. "),
            }?;
        }
        match self.retry_after() {
            Some(wait) => write!(f, "Try again in {} s.", whole_seconds(wait).as_secs()),
            None => write!(f, "Ask for less."),
        }
    }
}

impl Error for Refusal {}
