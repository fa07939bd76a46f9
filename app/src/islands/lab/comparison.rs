//! The same outage under each mode, side by side.

use leptos::prelude::*;

use super::{Cell, Control, Lane, Row, lane::turned_away, remote::Remote};

pub(super) fn view(remote: Remote, lanes: &[Lane]) -> AnyView {
    let rows = remote.watch(|state| state.comparison.clone());
    let row = |Row { mode, cells }| {
        // Lets a phone break the name there.
        let mode = mode.replace('_', "_\u{200b}");
        view! { <tr><th scope="row"><code>{mode}</code></th> {cells.into_iter().map(cell).collect_view()}</tr> }
    };
    let names = lanes.iter().map(|lane| view! { <th scope="col">{lane.name.clone()}</th> });
    let reasons = lanes.iter().map(
        |lane| view! { <li><strong>{lane.name.clone()}</strong> " " {lane.reason.clone()}</li> },
    );
    view! {
        <section class="card comparison" aria-label="Comparison">
            <h2>"Who suffers under each mode?"</h2>
            <p>
                "One outage, played four times on two servers: how many of the abuser's requests got \
                 through beyond the limit, and how many of the honest user's were turned away."
            </p>
            {remote.button("primary", Control::new("Compare the modes", "compare"))}
            <table>
                <thead><tr><th scope="col">"Mode"</th> {names.collect_view()}</tr></thead>
                <tbody>{move || rows.get().into_iter().map(row).collect_view()}</tbody>
            </table>
            <ul class="findings">{reasons.collect_view()}</ul>
        </section>
    }
    .into_any()
}

fn cell(Cell { score, is_default }: Cell) -> AnyView {
    let line = |count: u32, text: String| view! { <div class:paid={count > 0}>{text}</div> };
    let lines = score.map(|score| {
        vec![
            line(score.too_many, format!("{} too many", score.too_many)),
            line(score.turned_away, format!("{} turned away", turned_away(score))),
        ]
    });
    view! {
        <td class:default=is_default>
            {lines}
            {score.is_none().then(|| view! { <div class="hint">"not played"</div> })}
            {is_default.then(|| view! { <strong>"default"</strong> })}
        </td>
    }
    .into_any()
}
