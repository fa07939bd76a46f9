//! What is left of a limit, as the meters show it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    /// The rate as text, such as "5 per hour".
    pub rate_in_words: String,
    /// How much a full budget holds.
    pub capacity: u32,
    /// Whether requests are refused, rather than allowed, while they cannot be counted.
    pub refuses_uncounted: bool,
    /// `None` while its store is down and this limit is not being counted.
    pub remaining: Option<u32>,
    pub resets_in_seconds: u64,
}

#[cfg(feature = "ssr")]
mod from_the_limiter {
    use std::time::Duration;

    use limiter::{Decision, Outage, Policy, Source};

    use super::Budget;

    impl Budget {
        pub fn new(policy: &Policy, remaining: Option<u32>, resets_in: Option<Duration>) -> Self {
            let rate = policy.rate();
            // A calendar rate reports the end of its period even when nothing has been spent. Show no
            // countdown in that case, since the budget is already full.
            let resets_in = resets_in.filter(|_| remaining != Some(rate.capacity()));
            Self {
                rate_in_words: Self::rate_in_words(policy),
                capacity: rate.capacity(),
                refuses_uncounted: policy.outage() == Outage::Refuse,
                remaining,
                resets_in_seconds: resets_in.unwrap_or_default().as_secs(),
            }
        }

        /// What a quota's decision has left. `None` if the key is exempt from the quota.
        pub fn after(policy: &Policy, decision: Decision) -> Option<Self> {
            (decision.source() != Source::Exempt)
                .then(|| Self::new(policy, decision.remaining(), decision.resets_in()))
        }

        pub fn rate_in_words(policy: &Policy) -> String {
            let rate = policy.rate();
            match rate.calendar() {
                Some((unit, zone)) => format!("{} per calendar {unit} ({zone})", rate.limit()),
                None => words::rate(rate.limit(), rate.window(), rate.burst()),
            }
        }
    }
}
