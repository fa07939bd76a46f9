//! The meters that show how much of a limit is left.

use std::time::Duration;

use leptos::{either::Either, prelude::*, task::spawn_local};
use words::spoken;

use super::timer::seconds_left;
use crate::{
    Budget,
    api_call::{CallError, make_a_call},
};

/// `budget` is `None` if the visitor is exempt from the limit.
#[island]
pub fn Meter(name: String, budget: Option<Budget>) -> impl IntoView {
    gauge(name, budget)
}

/// The meter of the `api` limit, with a button that spends from it. `user` is the id of the signed-in user.
#[island]
pub fn ApiMeter(budget: Option<Budget>, user: Option<String>) -> impl IntoView {
    let budget = RwSignal::new(budget);
    let error = RwSignal::new(None);
    let call = move |_| {
        let user = user.clone();
        spawn_local(async move {
            let result = make_a_call(user).await;
            if let Ok(left) | Err(CallError::Refused { budget: left, .. }) = &result {
                budget.set(left.clone());
            }
            error.set(result.err());
        });
    };
    // Effects run only in the browser, so the button is hidden until it works.
    let is_running = RwSignal::new(false);
    Effect::new(move || is_running.set(true));
    view! {
        {move || gauge("API calls".into(), budget.get())}
        <button on:click=call hidden=move || !is_running.get() || budget.read().is_none()>"Make a call"</button>
        {move || error.get().map(|error| view! { <CallFailure error /> })}
    }
}

#[component]
fn CallFailure(error: CallError) -> impl IntoView {
    let text = match error {
        CallError::Refused { wait_seconds, .. } => {
            return Either::Left(view! { <Refused wait_seconds /> });
        }
        CallError::StaleTab => {
            "No call was made: someone has signed in or out since. Reload this page."
        }
        CallError::Failed(_) => "The call failed, so this may be out of date.",
    };
    Either::Right(view! { <p class="banner bad" role="alert">{text}</p> })
}

/// Disappears when the wait is over.
#[component]
fn Refused(wait_seconds: u64) -> impl IntoView {
    let ticking = seconds_left(wait_seconds);
    let left = move || Duration::from_secs(ticking.get().unwrap_or(wait_seconds));
    view! {
        <p class="banner bad" role="alert" hidden=move || left().is_zero()>
            "The call was refused. Try again in "
            // `role="timer"` keeps a screen reader from announcing each tick.
            <span role="timer">{move || spoken(left())}</span> "."
        </p>
    }
}

fn gauge(name: String, budget: Option<Budget>) -> impl IntoView {
    match budget {
        Some(budget) => Either::Left(view! { <Gauge name budget /> }),
        None => Either::Right(view! {
            <p class="figure">"Exempt"</p>
            <p class="hint">"This limit does not apply to your address."</p>
        }),
    }
}

/// Shows a budget, and shows it as full again when its countdown ends.
#[component]
fn Gauge(name: String, budget: Budget) -> impl IntoView {
    let Budget { rate_in_words: rate, capacity, refuses_uncounted, remaining, resets_in_seconds } =
        budget;
    let ticking = seconds_left(resets_in_seconds);
    let left = move || ticking.get().unwrap_or(resets_in_seconds);
    let remaining = move || remaining.map(|now| if left() == 0 { capacity } else { now });

    let figure = move || match remaining() {
        Some(remaining) => format!("{remaining} of {capacity} left"),
        None => "Not counted".into(),
    };
    let outlook = move || match (remaining(), left()) {
        (None, _) if refuses_uncounted => "Counting is down, so everything is refused.".into(),
        (None, _) => "Counting is down, so everything passes.".into(),
        (_, 0) => format!("{rate}."),
        (_, left) => format!("{rate}. Full again in {}.", spoken(Duration::from_secs(left))),
    };
    view! {
        <p class="figure">{figure}</p>
        <meter aria-label=name min="0" max=capacity value=move || remaining().unwrap_or(0)></meter>
        <p class="hint">{outlook}</p>
    }
}
