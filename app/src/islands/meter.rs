use std::time::Duration;

use gloo_net::http::Request;
use leptos::{prelude::*, task::spawn_local};
use serde::{Deserialize, Serialize};

use super::timer::seconds_left;
use words::spoken;

/// What is left of one limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    /// As in "5 per hour".
    pub rate_in_words: String,
    pub limit: u32,
    pub window_seconds: u64,
    pub burst: Option<u32>,
    /// What happens while nothing is being counted: all is refused, or else all passes.
    pub refuses_uncounted: bool,
    /// `None` while nothing is being counted.
    pub remaining: Option<u32>,
    pub resets_in_seconds: u64,
}

/// The header in which a page names the user whom it was shown to: an id, or nothing for a guest.
pub const EXPECTED_USER: &str = "catraca-expected-user";

/// The API call that a meter's button makes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub url: String,
    /// For [`EXPECTED_USER`].
    pub user: String,
}

/// A budget that refills when its window ends. With `call`, it has a button that spends from it.
#[island]
pub fn Meter(name: String, budget: Budget, #[prop(optional)] call: Option<Call>) -> impl IntoView {
    let (limit, refuses) = (budget.burst.unwrap_or(budget.limit), budget.refuses_uncounted);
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
        (_, None, _) if refuses => "Redis is down, so everything is refused.".into(),
        (_, None, _) => "Redis is down, so everything passes.".into(),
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

/// Reads the new budget from the answer's `RateLimit: "api";r=42;t=17`. If the call never reached
/// the limit, the error is the sentence to show.
async fn spend(call: &Call, budget: RwSignal<Budget>) -> Result<(), &'static str> {
    let unanswered = "The server did not answer, so this may be out of date.";
    let request = Request::get(&call.url).header(EXPECTED_USER, &call.user);
    let response = request.send().await.map_err(|_| unanswered)?;
    if response.status() == 409 {
        return Err("No call was made: someone has signed in or out since. Reload this page.");
    }
    // The limit adds this even when it counts nothing. A proxy's error, or load shedding, does not.
    response.headers().get("ratelimit-policy").ok_or(unanswered)?;
    let header = response.headers().get("ratelimit").unwrap_or_default();
    let field = |name| header.split(';').find_map(|field| field.strip_prefix(name)?.parse().ok());
    budget.update(|budget| {
        budget.remaining = field("r=");
        budget.resets_in_seconds = u64::from(field("t=").unwrap_or(0)) + rest_of_the_refill(budget);
    });
    Ok(())
}

/// `t` is the wait for the next point. In a fixed window all the others come with it, but under a
/// smooth rate they follow one by one, and this is how many seconds they take.
fn rest_of_the_refill(budget: &Budget) -> u64 {
    let (Some(burst), Some(remaining)) = (budget.burst, budget.remaining) else { return 0 };
    let others = burst.saturating_sub(remaining).saturating_sub(1);
    (u64::from(others) * budget.window_seconds).div_ceil(budget.limit.into())
}
