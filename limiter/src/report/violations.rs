use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

use compact_str::CompactString;

use crate::{Event, Key, clock::Millis};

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

    pub fn into_events(self, policy: &str) -> impl Iterator<Item = Event> {
        let time = |millis| SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
        let streaks = self.by_key.into_values().chain(self.others);
        streaks.map(move |streak| Event::Violation {
            policy: policy.into(),
            subject: streak.subject,
            count: streak.count,
            first: time(streak.first),
            last: time(streak.last),
        })
    }
}
