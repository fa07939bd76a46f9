//! What a process keeps for itself: copies of keys, recent refusals, and lines of waiting callers.

mod backlog;
mod entry;
mod overflow;
mod records;
mod refusal_cache;
mod table;
mod wait_queues;

use std::fmt::Debug;

use compact_str::CompactString;

pub(crate) use self::{
    backlog::Backlog, entry::RepairPlan, records::Records, refusal_cache::RefusalCache,
    wait_queues::WaitQueues,
};
use crate::{
    StoreError,
    rules::{Answer, Call, LockChange, Locks, Moment, Reply, Rules},
};

/// This process's copy of one policy's records, for one algorithm. [`Records`] implements it, and as
/// a trait object it keeps the algorithm's type out of everything above.
pub(crate) trait Memory: Debug + Send + Sync {
    /// Works out the answer to a call that Redis has run, and brings the copy up to date.
    fn learn(&self, id: &str, call: Call, reply: &Reply) -> Result<Answer, StoreError>;

    /// Decides from the copy alone. `None` if there is no room to count the key. Under a policy that
    /// keeps no counts, it is `None` unless a lock or block is known to be running.
    fn decide(&self, id: &str, call: Call, now: Moment) -> Option<Answer>;

    /// Changes the copy alone. A repair passes the change on to Redis.
    fn change_locks(&self, id: &str, change: &LockChange, now: Moment) -> Result<(), StoreError>;

    fn locks(&self, id: &str) -> Locks;

    /// Merges the copy with what Redis holds, makes any `change`, and says what Redis should hold.
    fn plan_repair(
        &self,
        id: &str,
        reply: &Reply,
        change: Option<&LockChange>,
    ) -> Result<RepairPlan, StoreError>;

    /// Notes that Redis now holds all that the plan had.
    fn finish_repair(&self, id: &str, plan: &RepairPlan, now: Moment);

    /// Every key that has a copy.
    fn ids(&self) -> Vec<CompactString>;

    fn backlog(&self) -> &Backlog;
}

/// What a policy asks of its memory.
#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub rules: Rules,
    pub cap: usize,
    pub when_full: WhenFull,
    pub has_redis: bool,
    /// How many processes divide the limit between them in an outage, if they do.
    pub shared_by: Option<u32>,
}

/// What becomes of a new key that must be counted in a full memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WhenFull {
    /// It shares an overflow counter with other keys, so that nobody gets more than the limit.
    Overflow,
    /// The smallest counts are dropped to make room, so that nobody is refused for want of it.
    DropSmallest,
    /// The call fails, and the policy's outage mode answers it.
    Fail,
}
