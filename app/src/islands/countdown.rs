use std::time::Duration;

use leptos::prelude::*;

use super::timer::seconds_left;
use words::{clock, spoken};

/// Counts down the time left of a lock. At zero it navigates to the sign-in form.
#[island]
pub fn Countdown(seconds: u64, sign_in_url: String) -> impl IntoView {
    let left = seconds_left(seconds);
    let href = sign_in_url.clone();
    Effect::new(move || {
        if left.get() == Some(0) {
            // Navigate rather than reload. If this page is the response to a POST, a reload would
            // send the password again.
            let _ = window().location().replace(&sign_in_url);
        }
    });
    let words = move || spoken(Duration::from_secs(left.get().unwrap_or(seconds)));
    view! {
        <p>"You can " <a href=href>"try again"</a> " in " <strong>{words}</strong> "."</p>
        // `role="timer"` keeps a screen reader from announcing each tick.
        {move || left.get().map(|left| view! { <p class="clock" role="timer">{clock(left)}</p> })}
    }
}
