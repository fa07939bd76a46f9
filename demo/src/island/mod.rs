//! The lab's island. It polls the demo for a [`LabState`], and draws it.

mod comparison;
mod remote;
mod requests;
mod system;
mod table;

use leptos::prelude::*;

use self::{
    comparison::Comparisons,
    remote::Remote,
    requests::{Captions, Drawing, Legend},
    system::SystemDiagram,
    table::Table,
};
use crate::state::{LabState, SERVERS};

#[island]
pub fn Lab(initial: LabState) -> impl IntoView {
    let remote = Remote::new(initial);
    view! {
        <div class="lab">
            <div><TourCard remote /> <Requests remote /></div>
            <div><SystemDiagram remote /> <Choices remote /></div>
        </div>
        <Comparisons remote />
        <MetricsAndReset remote />
        <Status remote />
    }
}

#[component]
fn TourCard(remote: Remote) -> impl IntoView {
    let tour = remote.watch(|state| state.tour.clone());
    let lesson =
        move || tour.get().lesson.into_iter().map(|line| view! { <p>{line}</p> }).collect_view();
    view! {
        <section class="card tour" aria-label="Tour">
            <div class="controls">
                {remote.button("primary", |state| state.tour.next.clone())}
                {remote.button("", |state| state.tour.back.clone())}
                {remote.button("", |state| state.tour.again.clone())}
            </div>
            <div aria-live="polite">
                <h2>{move || tour.get().heading}</h2>
                {lesson}
            </div>
        </section>
    }
}

#[component]
fn Requests(remote: Remote) -> impl IntoView {
    let title = remote.watch(|state| state.title.clone());
    let entries = remote.watch(|state| state.picture.entries.clone());
    let captions = remote.watch(|state| state.picture.captions.clone());
    view! {
        <section class="card record" aria-label="The requests">
            <h2>{title}</h2>
            {move || view! { <Drawing entries=entries.get() /> <Legend entries=entries.get() /> }}
            {move || view! { <Captions captions=captions.get() /> }}
            <details>
                <summary>"The requests as a table"</summary>
                {move || view! { <Table entries=entries.get() /> }}
            </details>
        </section>
    }
}

#[component]
fn Choices(remote: Remote) -> impl IntoView {
    let limit = remote.watch(|state| state.choice.limit.clone());
    let surface =
        |index: usize| remote.button("", move |state| state.choice.surfaces[index].clone());
    let mode = |index: usize| remote.button("", move |state| state.choice.modes[index].clone());
    view! {
        <section class="choice" aria-label="Limit and mode">
            <div class="controls" role="group" aria-label="Limit">{[0, 1, 2].map(surface)}</div>
            <p>{limit}</p>
            <h2 id="mode">"Mode: what happens while Redis is down"</h2>
            <div class="controls modes" role="group" aria-labelledby="mode">{[0, 1, 2, 3, 4].map(mode)}</div>
        </section>
    }
}

#[component]
fn MetricsAndReset(remote: Remote) -> impl IntoView {
    let metrics = |server: usize| {
        let url = remote.watch(move |state| state.metrics[server].clone());
        view! { <a href=url>"server " {SERVERS[server]}</a> }
    };
    view! {
        <p class="hint">"You can check the figures against the metrics of " {metrics(0)} " and " {metrics(1)} ", which start from zero at a restart."</p>
        {remote.button("danger", |state| state.reset.clone())}
    }
}

/// The status sticks to the foot of the screen, so that it can be seen from any button.
#[component]
fn Status(remote: Remote) -> impl IntoView {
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
    view! { <div class="doing" role="status">{banner}</div> }
}
