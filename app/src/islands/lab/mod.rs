//! The demo's lab.

mod comparison;
mod lane;
mod remote;
mod state;

use leptos::prelude::*;

use self::remote::Remote;
pub use self::state::{Cell, Control, LabEvent, LabState, Lane, RedisState, Row, Score, Tour};

#[island]
pub fn Lab(initial: LabState) -> impl IntoView {
    let (lanes, has_redis) = (initial.lanes.clone(), initial.redis != RedisState::Missing);
    let remote = Remote::new(initial);
    let comparison = has_redis.then(|| comparison::view(remote, &lanes));
    let lanes =
        lanes.into_iter().enumerate().map(|(index, first)| lane::view(remote, index, first));
    view! {
        {tour(remote)}
        <div class="columns">{lanes.collect_view()}</div>
        <div class="columns store">{machines(remote, has_redis)} {events(remote)}</div>
        {comparison}
        {status(remote)}
    }
}

/// Sticks to the foot of the screen, so it is seen from any button.
fn status(remote: Remote) -> AnyView {
    let doing = remote.watch(|state| (state.problem.clone(), state.busy.clone()));
    let banner = move || {
        let (class, text) = match (remote.is_lost.get(), doing.get()) {
            (true, _) => {
                ("banner bad", "The demo does not answer, so this page is out of date.".into())
            }
            (_, (Some(problem), _)) => ("banner bad", problem),
            (_, (_, busy)) => ("banner waiting", format!("{}…", busy?)),
        };
        Some(view! { <p class=class>{text}</p> })
    };
    view! { <div class="doing" role="status">{banner}</div> }.into_any()
}

fn tour(remote: Remote) -> AnyView {
    let tour = remote.watch(|state| state.tour.clone());
    let finding =
        |(name, text): (String, String)| view! { <li><strong>{name} ":"</strong> " " {text}</li> };
    view! {
        <section class="card tour" aria-label="Tour">
            <div class="controls">
                {remote.button("primary", Signal::derive(move || tour.get().next))}
                <div class="controls" hidden=move || !tour.read().can_go_back>
                    {remote.button("", Control::new("Back", "tour/back"))}
                    {remote.button("", Control::new("Start again", "tour/again"))}
                </div>
            </div>
            <div aria-live="polite">
                <h2>{move || tour.get().heading}</h2>
                <ul class="findings">{move || tour.get().findings.into_iter().map(finding).collect_view()}</ul>
                <p>{move || tour.get().lesson}</p>
            </div>
        </section>
    }
    .into_any()
}

fn machines(remote: Remote, has_redis: bool) -> AnyView {
    let redis = remote.watch(|state| state.redis);
    let badge = move || match redis.get() {
        RedisState::Missing => ("badge waiting", "not installed"),
        RedisState::Running => ("badge sent", "running"),
        RedisState::Frozen => ("badge failed", "frozen"),
        RedisState::Killed => ("badge failed", "killed"),
    };
    let buttons = |controls: &[(&str, &str)]| {
        let buttons =
            controls.iter().map(|(label, action)| remote.button("", Control::new(*label, action)));
        view! { <div class="controls">{buttons.collect::<Vec<_>>()}</div> }.into_any()
    };
    let faults = if has_redis {
        buttons(&[
            ("Kill", "kill"),
            ("Freeze", "freeze"),
            ("Thaw", "thaw"),
            ("Restart empty", "restart"),
        ])
    } else {
        let advice = "Each server counts alone. To break a real Redis, install redis-server \
                      (apt install redis-server, or brew install redis) and start the demo again.";
        view! { <p>{advice}</p> }.into_any()
    };
    view! {
        <section class="card" aria-label="Redis">
            <h2>"Redis " <span class=move || badge().0>{move || badge().1}</span></h2>
            {faults}
            <p class="hint">"Servers A and B share it, and one database. A server that restarts loses its memory."</p>
            {buttons(&[("Restart A", "restart-a"), ("Restart B", "restart-b")])}
            <div class="controls">{remote.button("danger", Control::new("Reset the demo", "reset"))}</div>
        </section>
    }
    .into_any()
}

fn events(remote: Remote) -> AnyView {
    let events = remote.watch(|state| state.events.clone());
    // Only a browser knows the visitor's time zone.
    let in_browser = RwSignal::new(false);
    Effect::new(move || in_browser.set(true));
    let row = move |LabEvent { seconds, text }| {
        let time = if in_browser.get() {
            let date = js_sys::Date::new(&(seconds as f64 * 1000.0).into());
            format!("{:02}:{:02}:{:02}", date.get_hours(), date.get_minutes(), date.get_seconds())
        } else {
            format!("{:02}:{:02}:{:02} UTC", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60)
        };
        view! { <li><span class="hint">{time}</span> " " {text}</li> }
    };
    view! {
        <section class="card" aria-label="Events">
            <h2>"Events"</h2>
            {move || events.read().is_empty().then(|| view! { <p class="empty">"Nothing to report yet."</p> })}
            <ol class="events" tabindex="0" aria-label="Newest first">
                {move || events.get().into_iter().map(row).collect_view()}
            </ol>
        </section>
    }
    .into_any()
}
