//! Draws the requests: a mark for each, with time running to the right and a row for each server.

use leptos::prelude::*;

use super::{
    Caption, Entry, Outcome, Phrase, Picture,
    layout::{Column, MARKS_PER_COLUMN, Mark, Shape, columns, label_width},
};
use crate::island::SERVERS;

/// This is enough to draw all the requests of one mode of the comparison in one line.
const COLUMNS_PER_LINE: usize = 38;
/// The width and height of the square that one mark takes, in the drawing's units.
const CELL: usize = 10;
/// The room for text: the servers' names on the left, the senders above and the outage below.
const MARGIN: usize = 14;
/// The room above and below the marks of one server.
const PADDING: usize = 4;

/// The drawing of the visitor's own system, with its title, its legend and its captions.
pub fn picture_html(title: String, picture: Picture, outcomes: &[Outcome]) -> String {
    view! {
        <h2>{title}</h2>
        <p class="hint">"Each mark is a request to server A or B. Time runs to the right."</p>
        {drawing(&picture.entries)}
        {legend(outcomes)}
        {captions(picture.captions)}
    }
    .to_html()
}

/// A long record goes on in further lines, as text does. Screen readers skip the drawing, and get the
/// captions and the table.
pub(super) fn drawing(entries: &[Entry]) -> AnyView {
    let columns = columns(entries);
    let has_marks = |part: &&[Column]| part.iter().any(|column| !column.marks.is_empty());
    let parts = columns.chunks(COLUMNS_PER_LINE).filter(has_marks);
    let mut lines: Vec<_> = parts.map(line).collect();
    if lines.is_empty() {
        lines.push(line(&[]));
    }
    view! { <div class="requests" aria-hidden="true">{lines}</div> }.into_any()
}

fn line(columns: &[Column]) -> AnyView {
    let top = MARGIN;
    let row_height = MARKS_PER_COLUMN * CELL + 2 * PADDING;
    let bottom = top + SERVERS.len() * row_height;
    let width = left_of(COLUMNS_PER_LINE);

    let mut shapes = Vec::new();
    let mut start = 0;
    for run in columns.chunk_by(|first, second| first.is_in_outage == second.is_in_outage) {
        if run[0].is_in_outage {
            shapes.push(outage(start, run.len(), bottom + MARGIN));
        }
        start += run.len();
    }
    for (server, name) in SERVERS.into_iter().enumerate() {
        let y = top + server * row_height;
        shapes.push(rule(y, width));
        shapes.push(text(name, 1, y + row_height / 2 + 3));
    }
    shapes.push(rule(bottom, width));
    for (index, column) in columns.iter().enumerate() {
        if let Some(sender) = column.label {
            // A label near the end of the line moves left, so that it is not cut off.
            let x = left_of(index.min(COLUMNS_PER_LINE - label_width(sender)));
            shapes.push(text(sender.name(), x, top - 4));
        }
        for Mark { server, depth, shape } in &column.marks {
            let y = top + server * row_height + PADDING + depth * CELL;
            shapes.push(symbol(*shape, left_of(index), y));
        }
    }
    view! { <svg viewBox=format!("0 0 {width} {}", bottom + MARGIN)>{shapes}</svg> }.into_any()
}

fn left_of(column: usize) -> usize {
    MARGIN + column * CELL
}

fn outage(first_column: usize, columns: usize, height: usize) -> AnyView {
    let x = left_of(first_column);
    let has_room_for_words = columns >= 7;
    view! {
        <rect class="band" x=x y="0" width=columns * CELL height=height />
        {has_room_for_words.then(|| text("Redis down", x + 3, height - 4))}
    }
    .into_any()
}

fn rule(y: usize, width: usize) -> AnyView {
    view! { <path class="rule" d=format!("M0 {y}H{width}") /> }.into_any()
}

fn text(words: &'static str, x: usize, y: usize) -> AnyView {
    view! { <text x=x y=y>{words}</text> }.into_any()
}

/// Each kind of mark has its own shape, so that colour is not needed to tell them apart. The two
/// diamonds differ in that the stylesheet fills one of them.
fn symbol(shape: Shape, x: usize, y: usize) -> AnyView {
    const CIRCLE: &str = "M1.5 5a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0";
    const TRIANGLE: &str = "M5 .8L9.4 8.8H.6z";
    const DASH: &str = "M2 5H8";
    const CROSS: &str = "M1.8 1.8L8.2 8.2M8.2 1.8L1.8 8.2";
    const DIAMOND: &str = "M5 1.2L8.8 5L5 8.8L1.2 5z";
    const BELL: &str = "M.5 7.5L2 5.5V3.5a3 3 0 0 1 6 0V5.5L9.5 7.5zM3.5 8.3a1.5 1.5 0 0 0 3 0z";
    const ARROW: &str = "M8.3 6a3.4 3.4 0 1 1-.8-3.2M8.2 .6V3.4H5.4";
    let (class, outline) = match shape {
        Shape::Request(Outcome::Served) => ("mark served", CIRCLE),
        Shape::Request(Outcome::BeyondTheLimit) => ("mark beyond", TRIANGLE),
        Shape::Request(Outcome::Refused) => ("mark refused", DASH),
        Shape::Request(Outcome::TurnedAway) => ("mark turned-away", CROSS),
        Shape::Request(Outcome::HeldBack) => ("mark held", DIAMOND),
        Shape::Request(Outcome::Late) => ("mark late", DIAMOND),
        Shape::Alert => ("mark alert", BELL),
        Shape::Restart => ("mark restart", ARROW),
    };
    view! { <path class=class d=outline transform=format!("translate({x} {y})") /> }.into_any()
}

pub(super) fn legend(outcomes: &[Outcome]) -> AnyView {
    let words = |outcome: Outcome| match outcome {
        Outcome::TurnedAway => "honest, but turned away",
        Outcome::HeldBack => "reset link still held back",
        Outcome::Late => "reset link sent after the outage",
        _ => outcome.words(),
    };
    let requests = outcomes.iter().map(|outcome| (Shape::Request(*outcome), words(*outcome)));
    let events = [(Shape::Alert, "alert"), (Shape::Restart, "server restarted")];
    let item = |(shape, words): (Shape, &'static str)| {
        view! { <li><svg viewBox="0 0 10 10">{symbol(shape, 0, 0)}</svg> {words}</li> }
    };
    let items: Vec<_> = requests.chain(events).map(item).collect();
    view! { <ul class="legend" aria-hidden="true">{items}</ul> }.into_any()
}

pub(super) fn captions(captions: Vec<Caption>) -> AnyView {
    let phrase = |(index, Phrase { text, is_cost })| {
        view! { {(index > 0).then_some(", ")} <span class:cost=is_cost>{text}</span> }
    };
    let item = |Caption { who, result, role }| {
        view! {
            <div>
                <dt>{who}</dt>
                <dd class="result">{result.into_iter().enumerate().map(phrase).collect_view()}</dd>
                {role.map(|role| view! { <dd class="hint">{role}</dd> })}
            </div>
        }
    };
    view! { <dl class="captions">{captions.into_iter().map(item).collect_view()}</dl> }.into_any()
}
