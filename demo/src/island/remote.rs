//! Polls the demo for the lab's state, and posts the buttons to it. Each button is a plain form, so
//! the lab also works with scripts off.

use std::time::Duration;

use gloo_net::http::Request;
use leptos::{ev::SubmitEvent, prelude::*, task::spawn_local};

use crate::{
    poll::poll_lab,
    state::{Button, LabState},
};

const POLL_EVERY: Duration = Duration::from_millis(400);

#[derive(Clone, Copy)]
pub(super) struct Remote {
    state: RwSignal<LabState>,
    /// Whether the last poll went unanswered.
    pub is_lost: RwSignal<bool>,
    /// Polls are numbered, so that a slow answer to an old one can be ignored.
    last_poll_sent: StoredValue<u64>,
    last_poll_shown: StoredValue<u64>,
}

impl Remote {
    pub fn new(initial: LabState) -> Self {
        let remote = Self {
            state: RwSignal::new(initial),
            is_lost: RwSignal::new(false),
            last_poll_sent: StoredValue::new(0),
            last_poll_shown: StoredValue::new(0),
        };
        Effect::new(move || set_interval(move || spawn_local(remote.refresh()), POLL_EVERY));
        remote
    }

    /// Selects a part of the state. Whatever shows that part is drawn again only when it changes.
    pub fn watch<T: PartialEq + Send + Sync + 'static>(
        self,
        part: impl Fn(&LabState) -> T + Send + Sync + 'static,
    ) -> Memo<T> {
        Memo::new(move |_| part(&self.state.read()))
    }

    async fn refresh(self) {
        let number = self.last_poll_sent.get_value() + 1;
        self.last_poll_sent.set_value(number);
        let new = poll_lab().await.ok();
        if number < self.last_poll_shown.get_value() {
            return;
        }
        self.last_poll_shown.set_value(number);
        self.is_lost.set(new.is_none());
        if let Some(new) = new {
            self.state.set(new);
        }
    }

    /// The button never loses the keyboard's focus: it stays the same element when its label changes,
    /// and it is disabled through `aria-disabled` rather than `disabled`.
    pub fn button(
        self,
        class: &'static str,
        pick: impl Fn(&LabState) -> Button + Send + Sync + 'static,
    ) -> AnyView {
        let button = self.watch(pick);
        let is_pressed = RwSignal::new(false);
        let is_disabled = move || is_pressed.get() || !button.read().is_enabled;
        let submit = move |event: SubmitEvent| {
            event.prevent_default();
            if untrack(is_disabled) {
                return;
            }
            is_pressed.set(true);
            spawn_local(async move {
                // The answer is not needed: the next poll says what went wrong, or fails too.
                let _ = Request::post(&button.get_untracked().action).send().await;
                self.refresh().await;
                is_pressed.set(false);
            });
        };
        view! {
            <form method="post" action=move || button.get().action on:submit=submit>
                <button
                    class=class
                    aria-disabled=move || is_disabled().then_some("true")
                    aria-busy=move || is_pressed.get().then_some("true")
                    aria-pressed=move || button.read().is_chosen.map(|is_chosen| is_chosen.to_string())
                >
                    {move || button.get().label}
                    {move || button.get().note.map(|note| view! { <small>{note}</small> })}
                </button>
            </form>
        }
        .into_any()
    }
}
