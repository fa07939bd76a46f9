use std::{collections::HashSet, mem};

use compact_str::CompactString;
use parking_lot::Mutex;

use crate::rules::{Call, Op};

/// Any more abandoned holds are left to lapse by themselves.
const MOST_ABANDONED_HOLDS: usize = 10_000;

/// What Redis has yet to hear about. Decisions add to it, and the repair task works it off.
#[derive(Debug)]
pub(crate) struct Backlog {
    keys: Mutex<HashSet<CompactString>>,
    most_keys: usize,
    releases: Mutex<Vec<(CompactString, Call)>>,
}

impl Backlog {
    pub fn new(most_keys: usize) -> Self {
        Self { keys: Mutex::default(), most_keys, releases: Mutex::default() }
    }

    pub fn empty_with_same_bounds(&self) -> Self {
        Self::new(self.most_keys)
    }

    /// Notes that this process knows something of the key that Redis may lack.
    pub fn add_key(&self, id: &str) {
        let mut keys = self.keys.lock();
        if keys.len() < self.most_keys && !keys.contains(id) {
            keys.insert(id.into());
        }
    }

    /// If the call concerns a hold, notes that Redis may have that hold and will never see it settled.
    pub fn abandon_hold(&self, id: &str, call: Call) {
        let Some(hold) = call.op.hold() else { return };
        let mut releases = self.releases.lock();
        if releases.len() < MOST_ABANDONED_HOLDS {
            releases.push((id.into(), Call { op: Op::Release(hold), ..call }));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.lock().is_empty() && self.releases.lock().is_empty()
    }

    pub fn take_keys(&self) -> HashSet<CompactString> {
        mem::take(&mut self.keys.lock())
    }

    /// The calls that release the abandoned holds.
    pub fn take_releases(&self) -> Vec<(CompactString, Call)> {
        mem::take(&mut self.releases.lock())
    }
}
