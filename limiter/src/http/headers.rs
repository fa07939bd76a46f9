//! The fields of the IETF's RateLimit drafts, and the older `X-RateLimit` ones.

use std::{
    cmp::Reverse,
    time::{Duration, SystemTime},
};

use axum::http::{HeaderMap, HeaderName, HeaderValue, header::RETRY_AFTER};
use bytes::Bytes;

use crate::{Decision, Policy, Source, rate::Kind};

const POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
const STATE: HeaderName = HeaderName::from_static("ratelimit");
const LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");

/// Adds the rate-limit headers for the `decisions` of a [`Charge`](crate::Charge::decisions) or a
/// [`Refusal`](crate::Refusal::decisions), to any that are there already.
///
/// ```text
/// RateLimit-Policy: "second";q=10;w=1;catraca-burst=20, "day";q=1000;w=86400
/// RateLimit: "second";r=19;t=1;a=19;w=1, "day";r=3;t=4200;a=3;w=4200
/// X-RateLimit-Limit: 1000
/// X-RateLimit-Remaining: 3
/// X-RateLimit-Reset: 1800004200
/// ```
///
/// - `RateLimit-Policy` lists every limit. At a calendar rate, its `w` is the length of the period that is
///   running. Work in flight has `qu="concurrent-requests"` and no `w`.
/// - `RateLimit` has the points left in `r`. `t` is the seconds until the refused call fits, or else until `r`
///   goes up. In this header, the IETF's newest text renames `r` to `a` and `t` to `w`. Both pairs are sent.
/// - The `X-` fields show one limit: the one that refused for the longest, or else the one with the fewest
///   points left. They show work in flight only if it refused.
///
/// A limit that is not being counted gets only `RateLimit-Policy` and `X-RateLimit-Limit`. A log-only one
/// gets nothing, nor does one whose key is exempt.
pub fn write_headers(
    decisions: impl IntoIterator<Item = (Policy, Decision)>,
    headers: &mut HeaderMap,
) {
    let mut nearest: Option<(Policy, Decision)> = None;
    for (policy, decision) in decisions {
        if policy.is_log_only() || decision.source() == Source::Exempt {
            continue;
        }
        add_to_list(headers, POLICY, describe(&policy, &decision));
        // No figures are invented for what was not counted.
        if let Some(remaining) = decision.remaining() {
            let name = policy.name();
            let seconds = decision.wait_for_more().as_secs();
            let state = format!(r#""{name}";r={remaining};t={seconds};a={remaining};w={seconds}"#);
            add_to_list(headers, STATE, state);
        }
        // Few places are ever left, so they would hide the budget that clients want to see.
        if policy.rate().is_in_flight() && decision.is_allowed() {
            continue;
        }
        if nearest.as_ref().is_none_or(|(_, nearest)| nearness(&decision) > nearness(nearest)) {
            nearest = Some((policy, decision));
        }
    }
    if let Some((policy, decision)) = nearest.filter(|(_, new)| is_nearer_than_shown(new, headers))
    {
        headers.insert(LIMIT, policy.rate().capacity().into());
        if let (Some(remaining), Some(resets_at)) = (decision.remaining(), decision.resets_at()) {
            let since_epoch = resets_at.duration_since(SystemTime::UNIX_EPOCH);
            headers.insert(REMAINING, remaining.into());
            headers.insert(RESET, since_epoch.unwrap_or_default().as_secs().into());
        }
    }
}

/// A refusal with no wait is for a cost that never fits, and so is the nearest of all.
fn nearness(decision: &Decision) -> impl PartialOrd {
    let wait = (!decision.is_allowed()).then(|| decision.retry_after().unwrap_or(Duration::MAX));
    (wait, decision.remaining().map(Reverse), decision.resets_in())
}

#[cfg_attr(not(feature = "calendar"), expect(unused_variables))]
fn describe(policy: &Policy, decision: &Decision) -> String {
    let rate = policy.rate();
    let seconds = |millis: u64| millis.div_ceil(1000);
    let details = match rate.kind {
        Kind::Window => format!(";w={}", seconds(rate.window_millis())),
        // The draft has no parameter for a burst, and asks for a vendor's prefix.
        Kind::Smooth { burst } => {
            format!(";w={};catraca-burst={burst}", seconds(rate.window_millis()))
        }
        #[cfg(feature = "calendar")]
        Kind::Calendar(_) => {
            let period = rate.at(|| decision.0.now).period();
            format!(";w={}", seconds(period.map_or(0, |period| period.ends - period.begins)))
        }
        Kind::InFlight => r#";qu="concurrent-requests""#.into(),
        Kind::Period(_) | Kind::NotIncluded => String::new(),
    };
    format!(r#""{}";q={}{details}"#, policy.name(), rate.limit())
}

/// An inner layer or the handler may have shown a limit already. If it refused, it stays.
fn is_nearer_than_shown(decision: &Decision, headers: &HeaderMap) -> bool {
    let shown = headers.get(REMAINING).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
    match (shown, decision.remaining()) {
        (None, _) => true,
        (Some(shown), Some(remaining)) => remaining < shown && !headers.contains_key(RETRY_AFTER),
        (Some(_), None) => false,
    }
}

/// On one line, since many clients read only the first of a name.
fn add_to_list(headers: &mut HeaderMap, name: HeaderName, item: String) {
    let earlier = headers.get_all(&name).iter().flat_map(|line| [line.as_bytes(), b", "]);
    let mut list = item.into_bytes();
    list.splice(..0, earlier.flatten().copied());
    if let Ok(list) = HeaderValue::from_maybe_shared(Bytes::from(list)) {
        headers.insert(name, list);
    }
}
