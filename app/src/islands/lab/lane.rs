//! One surface in the lab: its policy, its figures and its chart.

use leptos::prelude::*;

use super::{LabState, Lane, Second, Tally, button};

/// The chart's height, in the units of its `viewBox`. A second is one unit wide.
const HEIGHT: f32 = 100.0;

pub(super) fn view(state: RwSignal<LabState>, index: usize, first: Lane) -> AnyView {
    let Lane { name, policy, outage, controls, history, .. } = first;
    let figures = Memo::new(move |_| {
        let lane = state.read().lanes.get(index).cloned();
        lane.map(|lane| (lane.total, lane.history)).unwrap_or_default()
    });
    let count = move |class: &'static str, pick: fn(Tally) -> u32| {
        view! {
            <div class=class>
                <dt>{class}</dt>
                <dd>{move || pick(figures.read().0)}</dd>
            </div>
        }
    };
    let layer = move |class: &'static str, height: fn(Second, f32) -> f32| {
        view! { <path class=class d=move || bars(&figures.read().1, height) /> }
    };
    let buttons = controls.into_iter().map(|control| button(state, "", control.into()));
    view! {
        <section class="card lane" aria-label=name.clone()>
            <h2>{name.clone()}</h2>
            <p class="hint">{policy} <br /> "Redis down: " {outage}</p>
            <dl class="tally">
                {count("allowed", |tally| tally.allowed)}
                {count("refused", |tally| tally.refused)}
                {count("unmetered", |tally| tally.unmetered)}
            </dl>
            <svg
                class="chart"
                viewBox=format!("0 0 {} {HEIGHT}", history.len())
                preserveAspectRatio="none"
                role="img"
                aria-label="Requests in each of the last seconds; the totals are above"
            >
                // Stacked by painting each part over the taller ones.
                {layer("down", |second, _| if second.redis_down { 1.0 } else { 0.0 })}
                {layer("refused", |second, top| second.tally.sum() as f32 / top)}
                {layer("unmetered", |Second { tally, .. }, top| (tally.allowed + tally.unmetered) as f32 / top)}
                {layer("allowed", |second, top| second.tally.allowed as f32 / top)}
            </svg>
            <p class="hint">{format!("Last {} seconds. Shaded: Redis was down.", history.len())}</p>
            <div class="controls">{buttons.collect_view()}</div>
        </section>
    }
    .into_any()
}

/// An SVG path with one bar a second. `height` gives its share of the chart, given the top figure.
fn bars(history: &[Second], height: fn(Second, f32) -> f32) -> String {
    let top = history.iter().map(|second| second.tally.sum()).max().unwrap_or(0).max(1);
    let bar = |(x, second): (usize, &Second)| {
        let height = (height(*second, top as f32 * 1.1) * HEIGHT) as u32;
        (height > 0).then(|| format!("M{x} {}v-{height}h1v{height}z", HEIGHT as u32))
    };
    history.iter().enumerate().filter_map(bar).collect()
}
