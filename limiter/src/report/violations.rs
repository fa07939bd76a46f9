use std::{collections::HashMap, time::SystemTime};

use compact_str::CompactString;

use super::Event;
use crate::{Key, Policy};

/// Beyond this many keys in one report, the rest are counted together.
const MOST_KEYS: usize = 200;

/// One policy's refusals since its last report, by the id of the key. `None` stands for the rest.
#[derive(Debug, Default)]
pub(super) struct Violations(HashMap<Option<CompactString>, Refusals>);

#[derive(Debug)]
struct Refusals {
    subject: String,
    count: u64,
    first: SystemTime,
    last: SystemTime,
}

impl Violations {
    pub fn add(&mut self, key: &Key, now: SystemTime) {
        let mut id = Some(key.id.clone());
        let mut subject = key.subject();
        if self.0.len() >= MOST_KEYS && !self.0.contains_key(&id) {
            id = None;
            subject = "(others)";
        }
        let new = || Refusals { subject: subject.into(), count: 0, first: now, last: now };
        let refusals = self.0.entry(id).or_insert_with(new);
        refusals.count += 1;
        refusals.last = refusals.last.max(now);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_events(self, of: &Policy) -> impl Iterator<Item = Event> {
        self.0.into_values().map(|Refusals { subject, count, first, last }| {
            let policy = of.name().into();
            match of.is_log_only() {
                true => Event::WouldRefuse { policy, subject, count, first, last },
                false => Event::Violation { policy, subject, count, first, last },
            }
        })
    }
}
