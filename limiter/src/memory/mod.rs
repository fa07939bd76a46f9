//! What an instance keeps for itself. Everything here has a fixed cap.

mod entry;
mod lines;
mod records;
mod refusals;
mod table;
pub(crate) mod wire;

use std::fmt::Debug;

use compact_str::CompactString;

pub(crate) use self::{entry::SyncPoint, lines::Lines, refusals::Refusals};
use self::{records::Records, table::Table};
use crate::{
    StoreError,
    clock::Moment,
    redis::Reply,
    rules::{Algorithm, Call, Format, Locks, Op, Reading, Rules, Terms},
};

/// This instance's copy of one algorithm's records, for one policy. As a trait object, it keeps
/// the algorithm's type out of everything above it.
pub(crate) trait Memory: Debug + Send + Sync {
    fn format(&self) -> Format;

    fn serves(&self, terms: Terms) -> bool;

    /// Decides without Redis.
    fn step(&self, id: &str, call: Call, now: Moment) -> Result<Reading, StoreError>;

    /// The refusal of a lock or block that is known to be running. It counts nothing.
    fn known_lock(&self, id: &str, call: Call, now: Moment) -> Option<Reading>;

    /// The call as Redis's script reads it, with what is known here of the key.
    fn command(&self, id: &str, call: Call, connection: u32) -> (Option<String>, SyncPoint);

    /// Reads Redis's answer to that command, and brings the copy up to date.
    fn learn(
        &self,
        id: &str,
        call: Call,
        sent: SyncPoint,
        reply: Reply,
    ) -> Result<Reading, StoreError>;

    /// Notes that Redis may or may not have heard of a call.
    fn unanswered(&self, id: &str, op: Op, now: Moment);

    fn export(&self, id: &str) -> Locks;

    fn import(&self, id: &str, locks: &Locks, now: Moment) -> Result<(), StoreError>;

    /// The keys that Redis has yet to hear about, or `all` that are known.
    fn take_unsynced(&self, all: bool) -> Vec<CompactString>;

    fn mark_unsynced(&self, ids: &[CompactString]);
}

/// What a policy asks of its memory.
#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub rules: Rules,
    pub cap: usize,
    pub has_redis: bool,
    /// If not, it keeps only locks, and Redis alone has the counts.
    pub keeps_counts: bool,
    /// How many processes divide the limit between them in an outage, if they do.
    pub shared_by: Option<u32>,
    /// Whether keys beyond the cap share counters. If not, they are an error.
    pub overflows: bool,
}

impl Setup {
    pub fn memory<A: Algorithm>(&self) -> Box<dyn Memory> {
        Box::new(Records::<A>::new(self.clone()))
    }
}
