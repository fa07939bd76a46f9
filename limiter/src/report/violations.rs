use std::collections::HashMap;

use compact_str::CompactString;

use super::Event;
use crate::{
    Key, Policy,
    rules::{Millis, system_time},
};

/// Beyond this many subjects in one report, the rest are counted together.
const MOST_SUBJECTS: usize = 200;

/// One policy's refusals since its last report, by key.
#[derive(Debug, Default)]
pub(super) struct Violations {
    by_key: HashMap<CompactString, Streak>,
    others: Option<Streak>,
}

#[derive(Debug)]
struct Streak {
    subject: String,
    count: u64,
    first: Millis,
    last: Millis,
}

impl Violations {
    pub fn add(&mut self, key: &Key, now: Millis) {
        let new =
            |subject: &str| Streak { subject: subject.into(), count: 0, first: now, last: now };
        if self.by_key.len() < MOST_SUBJECTS && !self.by_key.contains_key(key.id()) {
            self.by_key.insert(key.id().into(), new(key.subject()));
        }
        let streak = match self.by_key.get_mut(key.id()) {
            Some(streak) => streak,
            None => self.others.get_or_insert_with(|| new("(others)")),
        };
        streak.count += 1;
        streak.last = streak.last.max(now);
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    pub fn into_events(self, of: &Policy) -> impl Iterator<Item = Event> {
        let streaks = self.by_key.into_values().chain(self.others);
        streaks.map(|Streak { subject, count, first, last }| {
            let (policy, first, last) = (of.name().into(), system_time(first), system_time(last));
            match of.is_log_only() {
                true => Event::WouldRefuse { policy, subject, count, first, last },
                false => Event::Violation { policy, subject, count, first, last },
            }
        })
    }
}
