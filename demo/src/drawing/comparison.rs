//! The same outage under each mode, as small drawings side by side.

use leptos::prelude::*;

use super::{
    Outcome, Picture,
    requests::{captions, drawing, legend},
};

/// The same outage of one surface, played under each of the four modes.
pub struct Comparison {
    pub surface: String,
    /// Why the surface has its default mode.
    pub reason: String,
    pub legend: Vec<Outcome>,
    pub trials: Vec<Trial>,
    /// `None` until all four trials have finished.
    pub verdict: Option<Verdict>,
}

pub struct Trial {
    pub mode: String,
    pub meaning: String,
    pub is_default: bool,
    pub picture: Picture,
}

/// How the default mode did against the other three.
pub struct Verdict {
    pub buys: Vec<String>,
    pub gives_up: Vec<String>,
    /// Names the modes that did as well as the default, or says that none did.
    pub as_good: String,
}

pub fn comparison_html(comparison: Comparison) -> String {
    let Comparison { surface, reason, legend: outcomes, trials, verdict: conclusion } = comparison;
    view! {
        <section aria-label=format!("{surface} compared")>
            <h3>{surface.clone()}</h3>
            <p>{reason}</p>
            {legend(&outcomes)}
            <div class="trials">{trials.into_iter().map(trial).collect_view()}</div>
            {conclusion.map(verdict)}
        </section>
    }
    .to_html()
}

fn trial(Trial { mode, meaning, is_default, picture }: Trial) -> AnyView {
    let badge = is_default.then(|| view! { " " <span class="badge good">"default"</span> });
    view! {
        <figure class:default=is_default>
            <figcaption><h4><code>{mode}</code> {badge}</h4> " " <span class="hint">{meaning}</span></figcaption>
            {drawing(&picture.entries)}
            {captions(picture.captions)}
        </figure>
    }
    .into_any()
}

fn verdict(Verdict { buys, gives_up, as_good }: Verdict) -> AnyView {
    let part = |heading: &'static str, lines: Vec<String>| {
        let lines = lines.into_iter().map(|line| view! { <dd>{line}</dd> });
        view! { <div><dt>{heading}</dt> {lines.collect_view()}</div> }
    };
    view! {
        <dl class="verdict">
            {part("What the default buys", buys)}
            {part("What it gives up", gives_up)}
            {part("Is another mode as good?", vec![as_good])}
        </dl>
    }
    .into_any()
}
