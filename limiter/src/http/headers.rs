//! The fields of the IETF's RateLimit draft 10, and the older `X-RateLimit` ones.

use std::time::SystemTime;

use axum::http::{HeaderMap, HeaderName, HeaderValue};

use crate::{Decision, Policy, clock::millis};

const POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
const STATE: HeaderName = HeaderName::from_static("ratelimit");
const LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");

/// One policy's headers, with the parts that never change formatted once.
#[derive(Debug)]
pub(super) struct Headers {
    name: String,
    policy: Option<HeaderValue>,
    limit: HeaderValue,
}

impl Headers {
    pub fn new(policy: &Policy) -> Self {
        let (name, limit) = (policy.name(), policy.rate().limit());
        let window = millis(policy.rate().window()).div_ceil(1000);
        Self {
            name: name.into(),
            policy: format!(r#""{name}";q={limit};w={window}"#).try_into().ok(),
            limit: limit.into(),
        }
    }

    pub fn write(&self, decision: &Decision, headers: &mut HeaderMap) {
        if let Some(policy) = &self.policy {
            headers.append(POLICY, policy.clone());
        }
        headers.insert(LIMIT, self.limit.clone());

        // An unmetered decision has no figures, and none are invented.
        let (Some(remaining), Some(resets_in), Some(resets_at)) =
            (decision.remaining(), decision.resets_in(), decision.resets_at())
        else {
            return;
        };
        let state = format!(r#""{}";r={remaining};t={}"#, self.name, resets_in.as_secs());
        if let Ok(state) = state.try_into() {
            headers.append(STATE, state);
        }
        headers.insert(REMAINING, remaining.into());
        let since_epoch = resets_at.duration_since(SystemTime::UNIX_EPOCH);
        headers.insert(RESET, since_epoch.unwrap_or_default().as_secs().into());
    }
}
