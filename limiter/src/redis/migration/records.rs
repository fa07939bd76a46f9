use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};

use super::{Migration, is_in_the_database};
use crate::{
    StoreError,
    rules::{Answer, Call, Swap},
    store::{Failure, Records, Reply, ShardStatus},
};

/// A policy's records, whose calls first wait for its migration.
pub(crate) struct MigratingRecords {
    pub records: Box<dyn Records>,
    pub(in crate::redis) migration: Arc<Migration>,
}

impl MigratingRecords {
    async fn wait_for(&self, id: &str) -> Result<(), StoreError> {
        match self.migration.wait_for(id).await {
            // A fault of Redis is no outage of the database. What Redis has is added when it is back.
            Err(_) if is_in_the_database(&self.migration.policy) => Ok(()),
            result => result,
        }
    }
}

impl Records for MigratingRecords {
    fn shard(&self, id: &str) -> Arc<ShardStatus> {
        self.records.shard(id)
    }

    fn call<'a>(&'a self, id: &'a str, call: &'a Call) -> BoxFuture<'a, Result<Answer, Failure>> {
        if self.migration.is_finished() {
            return self.records.call(id, call);
        }
        Box::pin(async move {
            self.wait_for(id).await?;
            self.records.call(id, call).await
        })
    }

    fn read<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            self.wait_for(id).await?;
            self.records.read(id).await
        })
    }

    fn swap<'a>(&'a self, id: &'a str, swap: Swap) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            self.wait_for(id).await?;
            self.records.swap(id, swap).await
        })
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        self.migration.wait_for_all().boxed()
    }
}
