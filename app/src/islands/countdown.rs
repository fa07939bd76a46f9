use std::time::Duration;

use leptos::prelude::*;

use super::timer::seconds_left;
use words::{clock, spoken};

/// The time left of a lock. At zero it brings the sign-in form back.
#[island]
pub fn Countdown(seconds: u64, sign_in_url: String) -> impl IntoView {
    let left = seconds_left(seconds.into());
    let href = sign_in_url.clone();
    Effect::new(move || {
        if left.get() == Some(0) {
            // Not a reload, which would send the password again.
            let _ = window().location().replace(&sign_in_url);
        }
    });
    let words = move || spoken(Duration::from_secs(left.get().unwrap_or(seconds)));
    view! {
        <p>"You can " <a href=href>"try again"</a> " in " <strong>{words}</strong> "."</p>
        // A timer is no live region, so a screen reader stays quiet while it ticks.
        {move || left.get().map(|left| view! { <p class="clock" role="timer">{clock(left)}</p> })}
    }
}
