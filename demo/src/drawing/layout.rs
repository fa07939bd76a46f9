//! Arranges the record of requests in columns, for `requests.rs` to draw.
//!
//! Marks fill a column from the top, and then the next column to the right. Each server has its own
//! part of every column.

use super::{Entry, Outcome, Sender};

pub(super) const MARKS_PER_COLUMN: usize = 4;

#[derive(Default)]
pub(super) struct Column {
    pub is_in_outage: bool,
    /// The sender whose requests begin in this column.
    pub label: Option<Sender>,
    pub marks: Vec<Mark>,
}

pub(super) struct Mark {
    pub server: usize,
    /// How many marks are above this one in its server's part of the column.
    pub depth: usize,
    pub shape: Shape,
}

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Request(Outcome),
    Alert,
    Restart,
}

pub(super) fn columns(entries: &[Entry]) -> Vec<Column> {
    // A lock has no mark, and must not split its sender's requests into two groups.
    let entries: Vec<Entry> =
        entries.iter().copied().filter(|entry| !matches!(entry, Entry::Lock { .. })).collect();
    let mut columns = Vec::new();
    let mut is_in_outage = false;
    for group in entries.chunk_by(are_in_one_group) {
        let new = match group[0] {
            Entry::Request { sender, .. } => requests(sender, group),
            Entry::RedisDown => {
                is_in_outage = true;
                Vec::new()
            }
            Entry::RedisUp => {
                is_in_outage = false;
                // An empty column keeps this outage apart from the next.
                vec![Column::default()]
            }
            _ => {
                let marks = group.iter().filter_map(|entry| mark(entry, 0)).collect();
                vec![Column { marks, ..Column::default() }]
            }
        };
        columns.extend(new.into_iter().map(|column| Column { is_in_outage, ..column }));
    }
    columns
}

fn are_in_one_group(first: &Entry, second: &Entry) -> bool {
    match (first, second) {
        (Entry::Request { sender: first, .. }, Entry::Request { sender: second, .. }) => {
            first == second
        }
        (Entry::Alert { .. }, Entry::Alert { .. }) => true,
        _ => false,
    }
}

/// Stacks one sender's requests, and starts a new column whenever the server changes.
fn requests(sender: Sender, group: &[Entry]) -> Vec<Column> {
    let server_of = |entry: &Entry| mark(entry, 0).map(|mark| mark.server);
    let column = |stack: &[Entry]| {
        let marks = stack.iter().enumerate().filter_map(|(depth, entry)| mark(entry, depth));
        Column { marks: marks.collect(), ..Column::default() }
    };
    let mut columns: Vec<Column> = group
        .chunk_by(|first, second| server_of(first) == server_of(second))
        .flat_map(|on_one_server| on_one_server.chunks(MARKS_PER_COLUMN))
        .map(column)
        .collect();

    columns[0].label = Some(sender);
    // Empty columns follow the marks: at least one, and as many as the label needs.
    let width = label_width(sender).max(columns.len() + 1);
    columns.resize_with(width, Column::default);
    columns
}

/// How many columns the sender's name covers. Five letters are about as wide as three columns.
pub(super) fn label_width(sender: Sender) -> usize {
    (sender.name().len() * 3).div_ceil(5)
}

fn mark(entry: &Entry, depth: usize) -> Option<Mark> {
    let (server, shape) = match *entry {
        Entry::Request { server, outcome, .. } => (server, Shape::Request(outcome)),
        Entry::Alert { server } => (server, Shape::Alert),
        Entry::Restart { server } => (server, Shape::Restart),
        Entry::Lock { .. } | Entry::RedisDown | Entry::RedisUp => return None,
    };
    Some(Mark { server, depth, shape })
}
