//! One policy's records in the database: one row for each of its keys.

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};

use super::{
    Database,
    batch::{Batcher, Job, Request},
    row_count::RowCount,
};
use crate::{
    rules::{Answer, Call, Moment, Record, Rules, Swap},
    store::{Failure, OnReply, Queue, Records, Reply, ShardStatus},
};

pub(super) struct DatabaseRecords {
    pub database: Arc<Database>,
    pub policy: Arc<StoredPolicy>,
}

/// What a batch needs to know of a request's policy.
pub(super) struct StoredPolicy {
    pub rules: Rules,
    pub rows: Arc<RowCount>,
    pub on_reply: OnReply,
}

impl DatabaseRecords {
    async fn send<J: Job>(
        &self,
        queue: &Queue<Batcher<J>>,
        id: &str,
        job: J,
    ) -> Result<J::Output, Failure> {
        self.database.status.breaker.check()?;
        let key = [self.policy.rows.prefix.as_bytes(), id.as_bytes()].concat();
        queue.call(Request { policy: Arc::clone(&self.policy), id: id.into(), key, job }).await
    }
}

impl Records for DatabaseRecords {
    fn shard(&self, _: &str) -> Arc<ShardStatus> {
        Arc::clone(&self.database.status)
    }

    fn call<'a>(&'a self, id: &'a str, call: &'a Call) -> BoxFuture<'a, Result<Answer, Failure>> {
        self.send(&self.database.calls, id, *call).boxed()
    }

    fn read<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Reply, Failure>> {
        self.send(&self.database.swaps, id, None).boxed()
    }

    fn swap<'a>(&'a self, id: &'a str, swap: Swap) -> BoxFuture<'a, Result<Reply, Failure>> {
        self.send(&self.database.swaps, id, Some(swap)).boxed()
    }
}

impl Job for Call {
    type Output = Answer;

    fn apply(&self, record: &mut Record, rules: &Rules, now: Moment) -> bool {
        record.apply_in_a_store(self, rules, now)
    }

    fn output(&self, policy: &StoredPolicy, id: &str, reply: Reply) -> Answer {
        (policy.on_reply)(id, self, reply)
    }
}

/// `None` only reads.
impl Job for Option<Swap> {
    type Output = Reply;

    fn apply(&self, record: &mut Record, _: &Rules, now: Moment) -> bool {
        self.as_ref().is_some_and(|swap| record.swap(swap, now))
    }

    fn replaces_a_bad_record(&self) -> bool {
        self.as_ref().is_some_and(Swap::is_an_unlock)
    }

    fn output(&self, _: &StoredPolicy, _: &str, reply: Reply) -> Reply {
        reply
    }
}
