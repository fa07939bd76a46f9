//! One surface in the lab: its policy, its outage mode, and who paid in the last round.

use leptos::prelude::*;

use super::{Lane, Score, remote::Remote};

pub(super) fn view(remote: Remote, index: usize, first: Lane) -> AnyView {
    let Lane { name, policy, cast, controls, modes, .. } = first.clone();
    let lane = remote.watch(move |state| state.lanes.get(index).unwrap_or(&first).clone());
    let modes = modes.into_iter().enumerate().map(|(index, first)| {
        remote.button(
            "",
            Signal::derive(move || lane.read().modes.get(index).unwrap_or(&first).clone()),
        )
    });
    let figure = move |label: &'static str, count: fn(Score) -> u32, text: fn(Score) -> String| {
        view! {
            <div class:paid=move || lane.read().score.is_some_and(|score| count(score) > 0)>
                <dt>{label}</dt>
                <dd>{move || lane.read().score.map_or("–".into(), text)}</dd>
            </div>
        }
    };
    view! {
        <section class="card lane" aria-label=name.clone()>
            <h2>{name.clone()}</h2>
            <p>{policy}</p>
            <div class="controls modes" role="group" aria-label="While Redis is down">{modes.collect_view()}</div>
            <p class="hint">"While Redis is down, " {move || lane.get().meaning}</p>
            <p class="hint">{cast}</p>
            <div class="controls">{controls.into_iter().map(|control| remote.button("", control)).collect_view()}</div>
            <dl class="score">
                {figure("got through beyond the limit", |score| score.too_many, |score| score.too_many.to_string())}
                {figure("honest tries turned away", |score| score.turned_away, turned_away)}
            </dl>
            <p class="story">{move || lane.get().story}</p>
        </section>
    }
    .into_any()
}

pub(super) fn turned_away(score: Score) -> String {
    format!("{} of {}", score.turned_away, score.tries)
}
