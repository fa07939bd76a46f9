//! What a process keeps for itself: copies of records, recent refusals, and queues of waiting callers.

mod copies;
mod entries;
mod entry;
mod refusal_cache;
mod share;
mod slot;
mod table;
mod unsent;
mod wait_queues;

pub(crate) use self::{copies::Copies, refusal_cache::RefusalCache, wait_queues::WaitQueues};
use crate::{Outage, rules::Rules};

/// What a policy asks of its memory.
#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub rules: Rules,
    /// How many keys without locks it has room for.
    pub capacity: usize,
    /// If there is no store, the copies are the only records.
    pub has_a_store: bool,
    pub outage: Outage,
    /// How many processes divide the limit between them in an outage, if they do.
    pub shared_by: Option<u32>,
}

impl Setup {
    /// Whether a copy has the key's count, to go on from it without the store. If not, it has only locks.
    fn keeps_counts(&self) -> bool {
        !self.has_a_store || self.outage.counts()
    }
}
