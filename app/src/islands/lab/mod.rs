//! The demo's lab. Its buttons are plain forms, so it also works by reloading.

mod lane;
mod state;

use std::time::Duration;

use gloo_net::http::Request;
use leptos::{ev::SubmitEvent, prelude::*, task::spawn_local};

pub use self::state::{Control, LabEvent, LabState, Lane, RedisState, Second, Tally, Tour};

const POLL_EVERY: Duration = Duration::from_millis(500);

#[island]
pub fn Lab(initial: LabState) -> impl IntoView {
    let lanes = initial.lanes.clone();
    let state = RwSignal::new(initial);
    Effect::new(move || set_interval(move || spawn_local(refresh(state)), POLL_EVERY));
    let lanes = lanes.into_iter().enumerate().map(|(index, first)| lane::view(state, index, first));
    view! {
        {tour(state)}
        <div class="columns">{lanes.collect_view()}</div>
        <div class="columns store">{store(state)} {events(state)}</div>
    }
}

async fn refresh(state: RwSignal<LabState>) {
    if let Ok(response) = Request::get("/lab/state").send().await
        && let Ok(new) = response.json().await
    {
        state.set(new);
    }
}

/// Stays the same element when `control` changes, so that it keeps the keyboard's focus.
fn button(state: RwSignal<LabState>, class: &'static str, control: Signal<Control>) -> AnyView {
    let busy = RwSignal::new(false);
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        if busy.get_untracked() {
            return;
        }
        busy.set(true);
        spawn_local(async move {
            let _ = Request::post(&control.get_untracked().action).send().await;
            refresh(state).await;
            busy.set(false);
        });
    };
    view! {
        <form method="post" action=move || control.get().action on:submit=submit>
            <button class=class aria-disabled=move || busy.get().then_some("true")>
                {move || control.get().label}
            </button>
        </form>
    }
    .into_any()
}

fn tour(state: RwSignal<LabState>) -> AnyView {
    let tour = Memo::new(move |_| state.read().tour.clone());
    let next =
        Signal::derive(move || tour.get().next.unwrap_or(Control::new("Start again", "reset")));
    let who_pays =
        move || tour.get().who_pays.map(|who| view! { <p><strong>"Who pays: "</strong> {who}</p> });
    view! {
        <section class="card tour" aria-label="Tour">
            <div aria-live="polite">
                <h2>{move || format!("Tour: {} of {} steps done", tour.read().done, tour.read().steps)}</h2>
                <p>{move || tour.get().lesson}</p>
                {who_pays}
            </div>
            {button(state, "primary", next)}
        </section>
    }
    .into_any()
}

fn store(state: RwSignal<LabState>) -> AnyView {
    let status = Memo::new(move |_| state.with(|state| (state.redis, state.breaker_open)));
    let badge = move || match status.get().0 {
        RedisState::Missing => ("badge waiting", "not installed"),
        RedisState::Running => ("badge sent", "running"),
        RedisState::Frozen => ("badge failed", "frozen"),
        RedisState::Killed => ("badge failed", "killed"),
    };
    let meaning = move || match status.get() {
        (RedisState::Missing, _) => {
            "Limits are counted in memory. To break a real Redis, install redis-server \
             (apt install redis-server, or brew install redis) and start the demo again."
        }
        (_, true) => "The breaker is open: each lane is in its outage mode, and nobody waits.",
        (_, false) => "The breaker is closed: every decision goes to Redis.",
    };
    let faults =
        [("Kill", "kill"), ("Freeze", "freeze"), ("Thaw", "thaw"), ("Restart empty", "restart")];
    let faults = (status.get_untracked().0 != RedisState::Missing).then(|| {
        faults.map(|(label, action)| button(state, "", Control::new(label, action).into()))
    });
    view! {
        <section class="card" aria-label="Redis">
            <h2>"Redis " <span class=move || badge().0>{move || badge().1}</span></h2>
            <p role="status">{meaning}</p>
            <div class="controls">{faults.map(Vec::from)}</div>
            <div class="controls">{button(state, "danger", Control::new("Reset the demo", "reset").into())}</div>
        </section>
    }
    .into_any()
}

fn events(state: RwSignal<LabState>) -> AnyView {
    let events = Memo::new(move |_| state.read().events.clone());
    let row = |LabEvent { time, name, detail }| {
        view! { <li><span class="hint">{time}</span> " " <strong>{name}</strong> " " {detail}</li> }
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
