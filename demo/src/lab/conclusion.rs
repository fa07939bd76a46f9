//! Says what the default mode buys and gives up, from the records of one comparison.

use super::{record::Record, surface::Surface};
use crate::state::{Conclusion, Sender};

/// One way in which a mode can do badly: its name, and how often it happened in a record.
type Cost = (&'static str, fn(&Record) -> usize);

pub(super) fn conclusion(default: &Record, others: &[&Record]) -> Conclusion {
    let users_cost = if default.surface == Surface::Email {
        "User's link delayed"
    } else {
        "User's requests turned away"
    };
    let costs: [Cost; 3] = [
        ("Served beyond the limit", |record| record.cost(Sender::Attacker)),
        (users_cost, |record| record.cost(Sender::User)),
        ("Counted in the database", Record::requests_that_wrote),
    ];

    let mut buys = Vec::new();
    let mut gives_up = Vec::new();
    for (name, cost) in costs {
        let ours = cost(default);
        if let Some(worse) = list(others, cost, |theirs| theirs > ours) {
            buys.push(format!("{name}: {ours} instead of {worse}"));
        }
        if let Some(better) = list(others, cost, |theirs| theirs < ours) {
            gives_up.push(format!("{name}: {ours} instead of {better}"));
        }
    }

    let is_as_good = |other: &&Record| costs.iter().all(|(_, cost)| cost(other) <= cost(default));
    let as_good: Vec<_> = others.iter().copied().filter(is_as_good).collect();
    let as_good = if as_good.is_empty() {
        "No. Each of the others does worse in one of these ways.".into()
    } else {
        format!("In this outage, yes: {}.", modes(&as_good).join(" and "))
    };
    Conclusion { buys, gives_up, as_good }
}

/// Lists the costs that `is_wanted` picks, lowest first, as in `1 (share) or 6 (refuse)`.
fn list(
    records: &[&Record],
    cost: fn(&Record) -> usize,
    is_wanted: impl Fn(usize) -> bool,
) -> Option<String> {
    let mut wanted: Vec<_> =
        records.iter().copied().filter(|record| is_wanted(cost(record))).collect();
    wanted.sort_by_key(|record| cost(record));
    let equal_costs = wanted.chunk_by(|first, second| cost(first) == cost(second));
    let costs: Vec<_> = equal_costs
        .map(|records| format!("{} ({})", cost(records[0]), modes(records).join(", ")))
        .collect();
    (!costs.is_empty()).then(|| costs.join(" or "))
}

fn modes(records: &[&Record]) -> Vec<String> {
    records.iter().map(|record| record.mode.to_string()).collect()
}
