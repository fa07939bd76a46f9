//! The meter that shows how much of a limit is left.

use std::time::Duration;

use gloo_net::http::Request;
use leptos::{prelude::*, task::spawn_local};
use serde::{Deserialize, Serialize};

use super::timer::seconds_left;
use words::spoken;

/// What is left of one limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    /// The rate as text, such as "5 per hour".
    pub rate_in_words: String,
    pub limit: u32,
    pub window_seconds: u64,
    pub burst: Option<u32>,
    /// Whether requests are refused, rather than allowed, while they cannot be counted.
    pub refuses_uncounted: bool,
    /// `None` while its store is down and this limit is not being counted.
    pub remaining: Option<u32>,
    pub resets_in_seconds: u64,
}

impl Budget {
    /// How much a full budget holds.
    fn capacity(&self) -> u32 {
        self.burst.unwrap_or(self.limit)
    }
}

/// The header that a page sends with its API calls. It holds the id of the user for whom the page
/// was rendered, or is empty for a guest. The server answers 409 if the caller is someone else.
pub const EXPECTED_USER: &str = "catraca-expected-user";

/// The API call that a meter's button makes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub url: String,
    /// The value to send in the [`EXPECTED_USER`] header.
    pub user: String,
}

/// Shows a budget, and shows it as full again when its countdown ends. With `call`, it also has a
/// button that makes that API call and updates the budget.
#[island]
pub fn Meter(name: String, budget: Budget, #[prop(optional)] call: Option<Call>) -> impl IntoView {
    let (limit, refuses) = (budget.capacity(), budget.refuses_uncounted);
    let rate = budget.rate_in_words.clone();
    let (budget, failure) = (RwSignal::new(budget), RwSignal::new(None::<&str>));
    let ticking = seconds_left(Signal::derive(move || budget.get().resets_in_seconds));
    let left = move || ticking.get().unwrap_or(budget.get().resets_in_seconds);
    let remaining = move || budget.get().remaining.map(|now| if left() == 0 { limit } else { now });

    let figure = move || match remaining() {
        Some(remaining) => format!("{remaining} of {limit} left"),
        None => "Not counted".into(),
    };
    let outlook = move || match (failure.get(), remaining(), left()) {
        (Some(failure), ..) => failure.into(),
        (_, None, _) if refuses => "Counting is down, so everything is refused.".into(),
        (_, None, _) => "Counting is down, so everything passes.".into(),
        (.., 0) => format!("{rate}."),
        (.., left) => format!("{rate}. Full again in {}.", spoken(Duration::from_secs(left))),
    };
    let button = move || {
        let call = call.clone().filter(|_| ticking.get().is_some())?;
        let spend = move |_| {
            let call = call.clone();
            spawn_local(async move { failure.set(spend(&call, budget).await.err()) });
        };
        Some(view! { <button on:click=spend>"Make a call"</button> })
    };
    view! {
        <p class="figure">{figure}</p>
        <meter aria-label=name min="0" max=limit value=move || remaining().unwrap_or(0)></meter>
        <p class="hint">{outlook}</p>
        {button}
    }
}

/// Makes the call, and updates `budget` from the response's header, such as
/// `RateLimit: "api";r=42;t=17;a=42;w=17`. If the budget cannot be updated, the error is
/// the message to show.
async fn spend(call: &Call, budget: RwSignal<Budget>) -> Result<(), &'static str> {
    let unanswered = "The server did not answer, so this may be out of date.";
    let request = Request::get(&call.url).header(EXPECTED_USER, &call.user);
    let response = request.send().await.map_err(|_| unanswered)?;
    if response.status() == 409 {
        return Err("No call was made: someone has signed in or out since. Reload this page.");
    }
    // Unless the caller is exempt, the rate limiter adds this header even when it is not counting. An
    // error without it came from a proxy or from load shedding, and says nothing about the budget.
    let limit = response.headers().get("x-ratelimit-limit");
    if limit.is_none() && !response.ok() {
        return Err(unanswered);
    }
    if limit != Some(budget.read_untracked().capacity().to_string()) {
        return Err("Your limit has changed. Reload this page to see it.");
    }
    let header = response.headers().get("ratelimit").unwrap_or_default();
    let field = |name| header.split(';').find_map(|field| field.strip_prefix(name)?.parse().ok());
    budget.update(|budget| {
        budget.remaining = field("r=");
        budget.resets_in_seconds = u64::from(field("t=").unwrap_or(0)) + rest_of_the_refill(budget);
    });
    Ok(())
}

/// The seconds from when the next point comes back, which is the header's `t`, until the budget is
/// full. In a fixed window this is zero, because all points come back together. With a burst they
/// come back one by one.
fn rest_of_the_refill(budget: &Budget) -> u64 {
    let (Some(burst), Some(remaining)) = (budget.burst, budget.remaining) else { return 0 };
    let others = burst.saturating_sub(remaining).saturating_sub(1);
    (u64::from(others) * budget.window_seconds).div_ceil(budget.limit.into())
}
