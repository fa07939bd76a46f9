//! Says what the default mode buys and gives up, from the records of one comparison.

use crate::drawing::{Sender, Verdict};

use super::{record::Record, surface::Surface};

pub(super) fn verdict(default: &Record, others: &[&Record]) -> Verdict {
    let mut buys = Vec::new();
    let mut gives_up = Vec::new();
    for sender in Sender::ALL {
        let ours = default.cost(sender);
        let figure = format!("{}: {ours}", name_of_cost(default.surface, sender));
        if let Some(worse) = costs(others, sender, |theirs| theirs > ours) {
            buys.push(format!("{figure} instead of {worse}"));
        }
        if let Some(better) = costs(others, sender, |theirs| theirs < ours) {
            gives_up.push(format!("{figure} instead of {better}"));
        }
    }

    let as_good = match modes_as_good(default, others) {
        Some(modes) => format!("In this outage, yes: {modes}."),
        None => "No. Each of the others lets more through or hurts the user.".into(),
    };
    Verdict { buys, gives_up, as_good }
}

fn name_of_cost(surface: Surface, sender: Sender) -> &'static str {
    match (surface, sender) {
        (_, Sender::Attacker) => "Served beyond the limit",
        (Surface::Email, Sender::User) => "User's link delayed",
        (_, Sender::User) => "User turned away",
    }
}

/// Lists the costs that `is_wanted` picks, as in `1 (share) or 6 (refuse)`.
fn costs(records: &[&Record], sender: Sender, is_wanted: impl Fn(usize) -> bool) -> Option<String> {
    let wanted: Vec<_> =
        records.iter().copied().filter(|record| is_wanted(record.cost(sender))).collect();
    let equal_costs = wanted.chunk_by(|first, second| first.cost(sender) == second.cost(sender));
    let costs: Vec<_> = equal_costs
        .map(|records| format!("{} ({})", records[0].cost(sender), modes(records).join(", ")))
        .collect();
    (!costs.is_empty()).then(|| costs.join(" or "))
}

fn modes_as_good(default: &Record, others: &[&Record]) -> Option<String> {
    let is_as_good = |other: &&Record| {
        Sender::ALL.iter().all(|sender| other.cost(*sender) <= default.cost(*sender))
    };
    let as_good: Vec<_> = others.iter().copied().filter(is_as_good).collect();
    (!as_good.is_empty()).then(|| modes(&as_good).join(" and "))
}

fn modes(records: &[&Record]) -> Vec<String> {
    records.iter().map(|record| record.mode.to_string()).collect()
}
