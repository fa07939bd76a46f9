//! The page's link to the demo. Buttons are plain forms, so the lab also works by reloading.

use std::time::Duration;

use gloo_net::http::Request;
use leptos::{ev::SubmitEvent, prelude::*, task::spawn_local};

use super::{Control, LabState};

const POLL_EVERY: Duration = Duration::from_millis(400);

#[derive(Clone, Copy)]
pub(super) struct Remote {
    state: RwSignal<LabState>,
    /// Whether the last poll went unanswered.
    pub is_lost: RwSignal<bool>,
    /// When the poll that is shown was sent. A slow answer must not undo a newer one.
    as_of: StoredValue<f64>,
}

impl Remote {
    pub fn new(initial: LabState) -> Self {
        let remote = Self {
            state: RwSignal::new(initial),
            is_lost: RwSignal::new(false),
            as_of: StoredValue::new(0.0),
        };
        Effect::new(move || set_interval(move || spawn_local(remote.refresh()), POLL_EVERY));
        remote
    }

    /// A part of the state, which is drawn again only when it changes.
    pub fn watch<T: PartialEq + Send + Sync + 'static>(
        self,
        part: impl Fn(&LabState) -> T + Send + Sync + 'static,
    ) -> Memo<T> {
        Memo::new(move |_| part(&self.state.read()))
    }

    async fn refresh(self) {
        let sent = js_sys::Date::now();
        let new = match Request::get("/lab/state").send().await {
            Ok(response) => response.json().await.ok(),
            Err(_) => None,
        };
        if sent < self.as_of.get_value() {
            return;
        }
        self.as_of.set_value(sent);
        self.is_lost.set(new.is_none());
        if let Some(new) = new {
            self.state.set(new);
        }
    }

    /// Stays the same element when `control` changes, so that it keeps the keyboard's focus.
    pub fn button(self, class: &'static str, control: impl Into<Signal<Control>>) -> AnyView {
        let (control, pressed) = (control.into(), RwSignal::new(false));
        let submit = move |event: SubmitEvent| {
            event.prevent_default();
            if pressed.get_untracked() {
                return;
            }
            pressed.set(true);
            spawn_local(async move {
                // The state tells of a failure, and so does its absence.
                let _ = Request::post(&control.get_untracked().action).send().await;
                self.refresh().await;
                pressed.set(false);
            });
        };
        view! {
            <form method="post" action=move || control.get().action on:submit=submit>
                <button
                    class=class
                    aria-disabled=move || pressed.get().then_some("true")
                    aria-pressed=move || control.get().chosen.map(|chosen| chosen.to_string())
                >
                    {move || control.get().label}
                </button>
            </form>
        }
        .into_any()
    }
}
