//! Turns a record into the picture that the page draws, with a caption for each person in it.

use std::time::Duration;

use crate::drawing::{Caption, Entry, Outcome, Phrase, Picture, Sender};
use words::{counted, spoken};

use super::record::Record;

/// The picture of the visitor's own system, with a full caption for everybody.
pub(super) fn main_picture(record: &Record) -> Picture {
    let mut captions = Vec::from(Sender::ALL.map(|sender| full_caption(record, sender)));
    captions.push(engineer(record));
    Picture { entries: record.entries.clone(), captions }
}

/// The picture of one mode in the comparison, with a short caption for each sender.
pub(super) fn trial_picture(record: &Record) -> Picture {
    let captions = Sender::ALL.map(|sender| short_caption(record, sender)).into();
    Picture { entries: record.entries.clone(), captions }
}

fn full_caption(record: &Record, sender: Sender) -> Caption {
    let role = match sender {
        Sender::Attacker => attacker_role(record),
        Sender::User => record.surface.facts().user_role.into(),
    };
    Caption { who: sender.name().into(), result: result(record, sender), role: Some(role) }
}

/// Adds an explanation if the attacker was served when a reader would not expect it.
fn attacker_role(record: &Record) -> String {
    let mut role = record.surface.facts().attacker_role.to_owned();
    if record.attacker_windows > 1 {
        role += " The count starts again in each new window, and when Redis comes back.";
    }
    let is_lock = |entry: &&Entry| matches!(entry, Entry::Lock { sender: Sender::Attacker, .. });
    let is_served = |entry: &Entry| match entry {
        Entry::Request { sender: Sender::Attacker, outcome, .. } => outcome.is_served(),
        _ => false,
    };
    if record.entries.iter().skip_while(|entry| !is_lock(entry)).any(is_served) {
        role += " Without Redis, a lock takes up to 2 seconds to reach the other server.";
    }
    role
}

/// The attacker's short caption names the victim, who is the one to suffer.
fn short_caption(record: &Record, sender: Sender) -> Caption {
    if sender == Sender::Attacker {
        let facts = record.surface.facts();
        let beyond = record.cost(sender);
        let attacks = if beyond == 1 { facts.attack } else { facts.attacks };
        let text = format!("{beyond} {attacks} beyond the limit");
        let result = vec![Phrase { text, is_cost: beyond > 0 }];
        return Caption { who: facts.victim.into(), result, role: None };
    }
    let mut result = result(record, sender);
    if record.cost(sender) > 0 {
        result.retain(|phrase| phrase.is_cost);
    }
    Caption { who: sender.name().into(), result, role: None }
}

/// As in `10 served, 6 rightly refused, locked for 30 minutes`.
fn result(record: &Record, sender: Sender) -> Vec<Phrase> {
    let mut phrases = Vec::new();
    for kind in Outcome::ALL {
        let count = record.outcomes(sender).filter(|outcome| *outcome == kind).count();
        if count > 0 {
            let text = format!("{count} {}", kind.words());
            phrases.push(Phrase { text, is_cost: kind.is_cost() });
        }
    }
    if let Some(length) = last_lock(record, sender) {
        let text = format!("locked for {}", spoken(length));
        phrases.push(Phrase { text, is_cost: sender.is_honest() });
    }
    if phrases.is_empty() {
        phrases.push(Phrase { text: "nothing sent yet".into(), is_cost: false });
    }
    phrases
}

fn last_lock(record: &Record, of: Sender) -> Option<Duration> {
    record.entries.iter().rev().find_map(|entry| match *entry {
        Entry::Lock { sender, seconds, .. } if sender == of => Some(Duration::from_secs(seconds)),
        _ => None,
    })
}

fn engineer(record: &Record) -> Caption {
    let alerts = record.entries.iter().filter(|entry| matches!(entry, Entry::Alert { .. })).count();
    let text = match alerts {
        0 => "no alert".into(),
        _ => format!("woken by {}", counted(alerts as u64, "alert")),
    };
    Caption {
        who: "Engineer".into(),
        result: vec![Phrase { text, is_cost: alerts > 0 }],
        role: Some("Is on call, and is woken in every mode.".into()),
    }
}
