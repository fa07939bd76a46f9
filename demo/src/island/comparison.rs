//! The part of the page that starts the comparison, and shows the same outage under each mode.

use leptos::{html, prelude::*};

use super::{
    remote::Remote,
    requests::{Captions, Drawing, Legend},
};
use crate::state::{Comparison, Conclusion, Trial};

const SURFACES: usize = 3;

#[component]
pub(super) fn Comparisons(remote: Remote) -> impl IntoView {
    // Each surface is watched apart, so that a finished one is not drawn again while the next plays.
    let surfaces = (0..SURFACES).map(move |index| {
        let comparison = remote.watch(move |state| state.comparisons.get(index).cloned());
        move || comparison.get().map(|comparison| view! { <OneSurface comparison /> })
    });
    // The tour can start a comparison too, from far up the page.
    let section = NodeRef::<html::Section>::new();
    let is_on_first_surface = remote.watch(|state| state.comparisons.len() == 1);
    let scroll_to_it = move |has_begun: &bool, _: Option<&bool>, _| {
        if let Some(section) = section.get_untracked().filter(|_| *has_begun) {
            section.scroll_into_view();
        }
    };
    Effect::watch(move || is_on_first_surface.get(), scroll_to_it, false);
    view! {
        <section class="card comparison" aria-label="Comparison" node_ref=section>
            <h2>"Who suffers under each mode?"</h2>
            <p>"Each mode gets the same outage and the same requests. This takes about half a minute."</p>
            {remote.button("primary", |state| state.compare.clone())}
            {surfaces.collect_view()}
        </section>
    }
}

#[component]
fn OneSurface(comparison: Comparison) -> impl IntoView {
    let Comparison { surface, reason, trials, conclusion } = comparison;
    let entries = trials.iter().flat_map(|trial| trial.picture.entries.clone()).collect();
    view! {
        <section aria-label=format!("{surface} compared")>
            <h3>{surface.clone()}</h3>
            <p>{reason}</p>
            <Legend entries />
            <div class="trials">
                {trials.into_iter().map(|trial| view! { <OneMode trial /> }).collect_view()}
                {conclusion.map(|conclusion| view! { <Summary conclusion /> })}
            </div>
        </section>
    }
}

#[component]
fn OneMode(trial: Trial) -> impl IntoView {
    let Trial { mode, meaning, is_default, picture } = trial;
    let badge = is_default.then(|| view! { " " <span class="badge good">"default"</span> });
    view! {
        <figure class:default=is_default>
            <figcaption><h4><code>{mode}</code> {badge}</h4><span class="hint">{meaning}</span></figcaption>
            <Drawing entries=picture.entries />
            <Captions captions=picture.captions />
        </figure>
    }
}

#[component]
fn Summary(conclusion: Conclusion) -> impl IntoView {
    let part = |heading: &'static str, lines: Vec<String>| {
        let lines = lines.into_iter().map(|line| view! { <dd>{line}</dd> });
        view! { <div><dt>{heading}</dt> {lines.collect_view()}</div> }
    };
    view! {
        <dl class="conclusion">
            {part("What the default buys", conclusion.buys)}
            {part("What it gives up", conclusion.gives_up)}
            {part("Is another mode as good?", vec![conclusion.as_good])}
        </dl>
    }
}
