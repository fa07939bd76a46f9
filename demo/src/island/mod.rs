//! The live part of the demo's lab: its buttons, and the drawing of the system on which they sit. The
//! requests are drawn by the server, in `pages/lab/`.

mod comparison;
mod remote;
mod state;
mod system;

use leptos::prelude::*;

use self::remote::Remote;
pub use self::state::{Button, Choice, LabState, Part, Parts, SERVERS, Tour};

#[island]
pub fn Lab(initial: LabState) -> impl IntoView {
    let remote = Remote::new(initial);
    view! {
        <div class="lab">{choice(remote)} {system::view(remote)} {tour(remote)} {record(remote)}</div>
        {comparison::view(remote)}
        {metrics_and_reset(remote)}
        {status(remote)}
    }
}

fn tour(remote: Remote) -> AnyView {
    let tour = remote.watch(|state| state.tour.clone());
    view! {
        <section class="card tour" aria-label="Tour">
            <div class="controls">
                {remote.button("primary", |state| state.tour.next.clone())}
                {remote.button("", |state| state.tour.back.clone())}
                {remote.button("", |state| state.tour.again.clone())}
            </div>
            <div aria-live="polite">
                <h2>{move || tour.get().heading}</h2>
                <p>{move || tour.get().lesson}</p>
            </div>
        </section>
    }
    .into_any()
}

fn choice(remote: Remote) -> AnyView {
    let limit = remote.watch(|state| state.choice.limit.clone());
    let surface =
        |index: usize| remote.button("", move |state| state.choice.surfaces[index].clone());
    let mode = |index: usize| remote.button("", move |state| state.choice.modes[index].clone());
    view! {
        <section class="choice" aria-label="Limit and mode">
            <div class="controls" role="group" aria-label="Limit">{[0, 1, 2].map(surface)}</div>
            <p>{limit}</p>
            <h2 id="mode">"Mode: what happens while Redis is down"</h2>
            <div class="controls modes" role="group" aria-labelledby="mode">{[0, 1, 2, 3].map(mode)}</div>
        </section>
    }
    .into_any()
}

fn record(remote: Remote) -> AnyView {
    let picture = remote.watch(|state| state.picture.clone());
    let table = remote.watch(|state| state.table.clone());
    view! {
        <section class="card record" aria-label="The requests">
            <div inner_html=move || picture.get()></div>
            <details>
                <summary>"The requests as a table"</summary>
                <div inner_html=move || table.get()></div>
            </details>
        </section>
    }
    .into_any()
}

fn metrics_and_reset(remote: Remote) -> AnyView {
    let metrics = |server: usize| {
        let url = remote.watch(move |state| state.metrics[server].clone());
        view! { <a href=url>"server " {SERVERS[server]}</a> }
    };
    view! {
        <p class="hint">"You can check the figures against the metrics of " {metrics(0)} " and " {metrics(1)} ", which start from zero at a restart."</p>
        {remote.button("danger", |state| state.reset.clone())}
    }
    .into_any()
}

/// The status sticks to the foot of the screen, so that it can be seen from any button.
fn status(remote: Remote) -> AnyView {
    let status = remote.watch(|state| (state.busy.clone(), state.problem.clone()));
    let banner = move || {
        let (class, text) = match (remote.is_lost.get(), status.get()) {
            (true, _) => {
                ("banner bad", "The demo does not answer, so this page is out of date.".into())
            }
            (_, (Some(busy), _)) => ("banner waiting", busy),
            (_, (None, problem)) => ("banner bad", problem?),
        };
        Some(view! { <p class=class>{text}</p> })
    };
    view! { <div class="doing" role="status">{banner}</div> }.into_any()
}
