//! Turns a record into the picture that the page draws, with a caption for each person in it. A caption's result
//! says only what the record's entries show.

use std::time::Duration;

use words::{counted, spoken};

use super::{mode::Mode, record::Record};
use crate::state::{Caption, Entry, Outcome, Phrase, Picture, SERVERS, Sender};

/// The picture of the visitor's own system, with a full caption for everybody.
pub(super) fn main_picture(record: &Record) -> Picture {
    let mut captions = vec![attacker(record), user(record)];
    captions.extend(database(record));
    captions.push(engineer(record));
    Picture { entries: record.entries.clone(), captions }
}

/// The picture of one mode in the comparison, with short captions.
pub(super) fn trial_picture(record: &Record) -> Picture {
    let mut captions = vec![victim(record), user(record)];
    captions.extend(database(record));
    captions.iter_mut().for_each(|caption| caption.hint = None);
    Picture { entries: record.entries.clone(), captions }
}

fn attacker(record: &Record) -> Caption {
    let mut result = outcomes(record, Sender::Attacker);
    let mut hint = record.surface.facts().attacker_role.to_owned();
    let has_had_several_windows = record.attacker_windows > 1;
    if has_had_several_windows {
        hint += " A window has ended since the first attack, so the limit was available again.";
    }
    if let Some(Lock { index, server, length }) = locks(record, Sender::Attacker).next() {
        let is_served =
            |entry: &&Entry| entry.outcome_of(Sender::Attacker).is_some_and(Outcome::is_served);
        match record.entries[index..].iter().filter(is_served).count() {
            0 => result.push(Phrase::plain(format!("locked for {length}"))),
            served => {
                let more = counted(served as u64, "more time");
                result.push(Phrase::plain(format!(
                    "locked by server {server} but then served {more}"
                )));
                if !has_had_several_windows {
                    hint +=
                        " Without Redis, a lock takes up to 2 seconds to reach the other server.";
                }
            }
        }
    }
    Caption { who: Sender::Attacker.name().into(), result, hint: Some(hint) }
}

/// The one who suffers when the attacker gets beyond the limit.
fn victim(record: &Record) -> Caption {
    let facts = record.surface.facts();
    let beyond = record.cost(Sender::Attacker);
    let attacks = if beyond == 1 { facts.attack } else { facts.attacks };
    let text = format!("{beyond} {attacks} beyond the limit");
    Caption {
        who: facts.victim.into(),
        result: vec![Phrase { text, is_cost: beyond > 0 }],
        hint: None,
    }
}

/// Each press of the user's button is a new person, so this counts how many of them were locked.
fn user(record: &Record) -> Caption {
    let mut result = outcomes(record, Sender::User);
    if let Some(Lock { length, .. }) = locks(record, Sender::User).next() {
        let users = counted(locks(record, Sender::User).count() as u64, "user");
        result.push(Phrase { text: format!("{users} locked for {length}"), is_cost: true });
    }
    let hint = Some(record.surface.facts().user_role.into());
    Caption { who: Sender::User.name().into(), result, hint }
}

fn database(record: &Record) -> Option<Caption> {
    let (writes, requests) = (record.requests_that_wrote(), record.requests());
    let text = format!("written to by {writes} of {}", counted(requests as u64, "request"));
    (record.mode == Mode::Database).then(|| Caption {
        who: "Database".into(),
        result: vec![Phrase { text, is_cost: writes > 0 }],
        hint: Some("Each request that is counted waits for a write.".into()),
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
        hint: Some("Is on call for Redis.".into()),
    }
}

/// As in `26 served, 16 of them beyond the limit, 6 refused`.
fn outcomes(record: &Record, sender: Sender) -> Vec<Phrase> {
    let count = |kind| record.outcomes(sender).filter(|outcome| *outcome == kind).count();
    let all = [
        (record.served(sender), "served", false),
        (count(Outcome::BeyondTheLimit), "of them beyond the limit", true),
        (count(Outcome::Late), "of them late", true),
        (count(Outcome::HeldBack), "still held back", true),
        (count(Outcome::Refused), "refused", false),
        (count(Outcome::TurnedAway), "turned away", true),
    ];
    let phrase = |(count, words, is_cost)| Phrase { text: format!("{count} {words}"), is_cost };
    let phrases: Vec<_> = all.into_iter().filter(|(count, ..)| *count > 0).map(phrase).collect();
    if phrases.is_empty() { vec![Phrase::plain("nothing sent yet".into())] } else { phrases }
}

struct Lock {
    /// The index of its entry in the record.
    index: usize,
    server: &'static str,
    length: String,
}

fn locks(record: &Record, of: Sender) -> impl Iterator<Item = Lock> {
    record.entries.iter().enumerate().filter_map(move |(index, entry)| match *entry {
        Entry::Lock { sender, server, seconds } if sender == of => Some(Lock {
            index,
            server: SERVERS[server],
            length: spoken(Duration::from_secs(seconds)),
        }),
        _ => None,
    })
}

impl Phrase {
    fn plain(text: String) -> Self {
        Self { text, is_cost: false }
    }
}
