//! The record of requests as a table, for screen readers and for anyone who wants the numbers.

use std::time::Duration;

use leptos::prelude::*;

use crate::state::{Entry, SERVERS};

#[component]
pub(super) fn Table(entries: Vec<Entry>) -> impl IntoView {
    // Equal entries that follow each other share a row.
    let rows: Vec<_> = entries.chunk_by(PartialEq::eq).map(|run| row(run[0], run.len())).collect();
    let headings = ["Who", "Server", "What happened"];
    let headings = headings.map(|heading| view! { <th scope="col">{heading}</th> });
    view! {
        <table>
            <caption class="hint">"Oldest first"</caption>
            <thead><tr>{headings}</tr></thead>
            <tbody>{rows}</tbody>
        </table>
    }
}

fn row(entry: Entry, count: usize) -> impl IntoView {
    let (who, server, what) = match entry {
        Entry::Request { sender, server, outcome, wrote } => {
            let write = if wrote { ", with a write to the database" } else { "" };
            (sender.name(), SERVERS[server], format!("{count} {}{write}", outcome.words()))
        }
        Entry::Lock { sender, server, seconds } => {
            let length = words::spoken(Duration::from_secs(seconds));
            (sender.name(), SERVERS[server], format!("locked for {length}"))
        }
        Entry::Alert { server } => ("Engineer", SERVERS[server], "woken by an alert".into()),
        Entry::Restart { server } => ("Server", SERVERS[server], restarted(count)),
        Entry::RedisDown => ("Redis", "both", "went down".into()),
        Entry::RedisUp => ("Redis", "both", "came back".into()),
    };
    view! { <tr><th scope="row">{who}</th> <td>{server}</td> <td>{what}</td></tr> }
}

fn restarted(times: usize) -> String {
    if times == 1 { "restarted".into() } else { format!("restarted {times} times") }
}
