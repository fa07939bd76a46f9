use std::time::Duration;

use leptos::prelude::*;

const TICK: Duration = Duration::from_millis(250);

/// Counts down from `seconds`. The value is `None` on the server, and until the island runs in the browser.
///
/// It reads the clock instead of counting ticks, because browsers slow timers in background tabs.
pub(super) fn seconds_left(seconds: u64) -> Memo<Option<u64>> {
    let left = RwSignal::new(None);
    Effect::new(move || {
        let end = js_sys::Date::now() + seconds as f64 * 1000.0;
        let tick = move || left.set(Some(((end - js_sys::Date::now()) / 1000.0).ceil() as u64));
        tick();
        if let Ok(timer) = set_interval_with_handle(tick, TICK) {
            on_cleanup(move || timer.clear());
        }
    });
    Memo::new(move |_| left.get())
}
