//! Draws the requests: a mark for each, with time running to the right and a row for each server.
//!
//! The drawing is nested boxes, which the stylesheet lays out. A *period* is a time in which Redis was up or
//! down. It has *groups*, such as one sender's requests. A group has a *stack* of marks for each server in turn.
//! A group is at least as wide as its label, so labels cannot overprint.

use leptos::prelude::*;

use crate::state::{Caption, Entry, Outcome, Phrase, SERVERS};

/// Screen readers skip the marks, and get the captions and the table. A long record scrolls sideways.
#[component]
pub(super) fn Drawing(entries: Vec<Entry>) -> impl IntoView {
    let starts_a_period = |entry: &Entry| matches!(entry, Entry::RedisDown | Entry::RedisUp);
    let periods = entries.chunk_by(|_, next| !starts_a_period(next));
    view! {
        <div class="requests">
            <div class="servers" aria-hidden="true">{SERVERS.map(|name| view! { <span>{name}</span> })}</div>
            <div class="scroller" tabindex="0" role="img" aria-label="A mark for each request">
                <div class="periods">{periods.map(period).collect_view()}</div>
            </div>
        </div>
    }
}

fn period(entries: &[Entry]) -> impl IntoView + use<> {
    let is_outage = entries.first() == Some(&Entry::RedisDown);
    let marks: Vec<_> = entries.iter().filter_map(Mark::of).collect();
    let groups = marks.chunk_by(|first, second| first.label == second.label);
    view! {
        <div class="period" class:down=is_outage>
            <div class="groups">{groups.map(group).collect_view()}</div>
            <span class="label">{is_outage.then_some("Redis down")}</span>
        </div>
    }
}

fn group(marks: &[Mark]) -> impl IntoView + use<> {
    let stack = |marks: &[Mark]| {
        let shapes =
            marks.iter().map(|mark| view! { <Symbol shape=mark.shape wrote=mark.wrote /> });
        view! { <div class="stack" class:second=marks[0].server == 1>{shapes.collect_view()}</div> }
    };
    let stacks = marks.chunk_by(|first, second| first.server == second.server);
    view! {
        <div class="group">
            <span class="label">{marks[0].label}</span>
            <div class="stacks">{stacks.map(stack).collect_view()}</div>
        </div>
    }
}

struct Mark {
    /// The sender's name, if this is a request.
    label: Option<&'static str>,
    server: usize,
    shape: Shape,
    /// Whether the request wrote its count to the database.
    wrote: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Request(Outcome),
    Alert,
    Restart,
}

impl Mark {
    fn of(entry: &Entry) -> Option<Self> {
        let event = |server, shape| Some(Self { label: None, server, shape, wrote: false });
        match *entry {
            Entry::Request { sender, server, outcome, wrote } => Some(Self {
                label: Some(sender.name()),
                server,
                shape: Shape::Request(outcome),
                wrote,
            }),
            Entry::Alert { server } => event(server, Shape::Alert),
            Entry::Restart { server } => event(server, Shape::Restart),
            Entry::Lock { .. } | Entry::RedisDown | Entry::RedisUp => None,
        }
    }
}

/// Each kind of mark has its own shape, so that colour is not needed to tell them apart. The two
/// diamonds differ in that the stylesheet fills one of them.
#[component]
fn Symbol(shape: Shape, #[prop(optional)] wrote: bool) -> impl IntoView {
    const CIRCLE: &str = "M1.5 5a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0";
    const TRIANGLE: &str = "M5 .8L9.4 8.8H.6z";
    const DASH: &str = "M2 5H8";
    const CROSS: &str = "M1.8 1.8L8.2 8.2M8.2 1.8L1.8 8.2";
    const DIAMOND: &str = "M5 1.2L8.8 5L5 8.8L1.2 5z";
    const BELL: &str = "M.5 7.5L2 5.5V3.5a3 3 0 0 1 6 0V5.5L9.5 7.5zM3.5 8.3a1.5 1.5 0 0 0 3 0z";
    const ARROW: &str = "M8.3 6a3.4 3.4 0 1 1-.8-3.2M8.2 .6V3.4H5.4";
    let (kind, outline) = match shape {
        Shape::Request(Outcome::Served) => ("served", CIRCLE),
        Shape::Request(Outcome::BeyondTheLimit) => ("beyond", TRIANGLE),
        Shape::Request(Outcome::Refused) => ("refused", DASH),
        Shape::Request(Outcome::TurnedAway) => ("turned-away", CROSS),
        Shape::Request(Outcome::HeldBack) => ("held", DIAMOND),
        Shape::Request(Outcome::Late) => ("late", DIAMOND),
        Shape::Alert => ("alert", BELL),
        Shape::Restart => ("restart", ARROW),
    };
    let class = format!("mark {kind}{}", if wrote { " wrote" } else { "" });
    view! { <svg class=class viewBox="0 0 10 10"><path d=outline /></svg> }
}

/// Explains the kinds of mark that the `entries` have.
#[component]
pub(super) fn Legend(entries: Vec<Entry>) -> impl IntoView {
    let marks: Vec<_> = entries.iter().filter_map(Mark::of).collect();
    let requests = Outcome::ALL.map(|outcome| (Shape::Request(outcome), outcome.words()));
    let events = [(Shape::Alert, "alert"), (Shape::Restart, "restart")];
    let items = (requests.into_iter().chain(events))
        .filter(|(shape, _)| marks.iter().any(|mark| mark.shape == *shape))
        .map(|(shape, words)| view! { <li><Symbol shape /> {words}</li> })
        .collect_view();
    let write = marks.iter().any(|mark| mark.wrote).then(|| {
        view! { <li><span class="mark wrote"></span> "wrote to the database"</li> }
    });
    view! { <ul class="legend" aria-hidden="true">{items} {write}</ul> }
}

#[component]
pub(super) fn Captions(captions: Vec<Caption>) -> impl IntoView {
    let phrase = |(index, Phrase { text, is_cost })| {
        view! { {(index > 0).then_some(", ")} <span class:cost=is_cost>{text}</span> }
    };
    let item = |Caption { who, result, hint }| {
        view! {
            <div>
                <dt>{who}</dt>
                <dd class="result">{result.into_iter().enumerate().map(phrase).collect_view()}</dd>
                {hint.map(|hint| view! { <dd class="hint">{hint}</dd> })}
            </div>
        }
    };
    view! { <dl class="captions">{captions.into_iter().map(item).collect_view()}</dl> }
}
