//! The part of the page that starts the comparison, and shows its drawings.

use leptos::{html, prelude::*};

use super::remote::Remote;

const SURFACES: usize = 3;

pub(super) fn view(remote: Remote) -> AnyView {
    // Each surface is watched apart, so that a finished one is not drawn again while the next plays.
    let surfaces = (0..SURFACES).map(|index| {
        let comparison = remote.watch(move |state| state.comparisons.get(index).cloned());
        view! { <div inner_html=move || comparison.get().unwrap_or_default()></div> }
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
    .into_any()
}
