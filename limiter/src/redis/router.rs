//! Takes a call to the [`Queue`] of its key's shard, and follows Redis's redirects.

use std::{iter::zip, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::time::sleep;

use super::{
    Arguments, Keyspace, PerShard, Shard,
    errors::Redirect,
    keyspace::{Request, SendMode},
    script::Found,
};
use crate::{
    StoreError, StoreErrorKind,
    background::run_on,
    store::{Batches, Failure, Queue},
};

/// While the nodes agree, a call needs four tries at most: one for an outdated layout, one that is refused
/// with other keys, one alone, and one after `ASK`. More mean that they disagree, so those wait a moment.
const TRIES_AT_ONCE: usize = 4;
const MOST_TRIES: usize = 12;
const PAUSE: Duration = Duration::from_millis(25);

/// Runs one script on the keys of one [`Keyspace`]. A call has arguments `A`, and its caller gets a `T`.
pub(super) struct Router<A: Arguments, T: Send + 'static> {
    keyspace: Arc<Keyspace>,
    read: Read<A, T>,
    queues: PerShard<Queue<OnOneShard<A, T>>>,
}

/// Turns what a script found under a key into the caller's result. It runs on the limiter's own thread,
/// even if the caller has gone meanwhile.
type Read<A, T> = Arc<dyn Fn(&str, &A, Found) -> Result<T, StoreError> + Send + Sync>;

impl<A: Arguments, T: Send + 'static> Router<A, T> {
    pub fn new(keyspace: Keyspace, read: Read<A, T>) -> Self {
        Self { keyspace: Arc::new(keyspace), read, queues: PerShard::new() }
    }

    pub fn shard(&self, id: &str) -> Arc<Shard> {
        let Keyspace { redis, name, .. } = &*self.keyspace;
        redis.shard_of(name, id)
    }

    /// Fails at once if the breaker of the key's shard is open. The layout must be known.
    pub async fn call(&self, id: &str, arguments: &A) -> Result<T, Failure> {
        let (mut shard, mut mode) = (self.shard(id), SendMode::Batched);
        for tries in 1..=MOST_TRIES {
            shard.status.breaker.check()?;
            let request = Request { id: id.into(), mode, arguments: arguments.clone() };
            match self.send(&shard, request).await? {
                Ok(result) => return Ok(result),
                // A redirect means that the call changed nothing, so the next try cannot count twice.
                Err(redirect) => (shard, mode) = self.next_try(redirect, id, mode),
            }
            if tries >= TRIES_AT_ONCE {
                // The caller's executor may have no timer.
                run_on(&self.keyspace.redis.thread, async { sleep(PAUSE).map(Ok).await }).await?;
            }
        }
        let why = "its nodes disagree about which of them holds a slot";
        Err(StoreErrorKind::Other.error(why).into())
    }

    fn next_try(&self, redirect: Redirect, id: &str, mode: SendMode) -> (Arc<Shard>, SendMode) {
        let shards = &self.keyspace.redis.shards;
        shards.note(&redirect);
        let shard_of = |node| shards.find_or_add(&Ok(node));
        match redirect {
            Redirect::Moved(node) if mode == SendMode::Batched => (shard_of(node), mode),
            Redirect::Moved(node) => (shard_of(node), SendMode::Alone),
            Redirect::Ask(node) => (shard_of(node), SendMode::Asking),
            Redirect::TryAlone => (self.shard(id), SendMode::Alone),
        }
    }

    fn send(
        &self,
        shard: &Arc<Shard>,
        request: Request<A>,
    ) -> impl Future<Output = Result<Result<T, Redirect>, Failure>> + use<A, T> {
        let start = || {
            let (keyspace, read) = (Arc::clone(&self.keyspace), Arc::clone(&self.read));
            let redis = &self.keyspace.redis;
            let batches = OnOneShard { keyspace, shard: Arc::clone(shard), read };
            Queue::start(batches, &redis.thread, Arc::clone(&redis.reporter))
        };
        self.queues.get_or_insert(shard, start).call(request)
    }
}

struct OnOneShard<A, T> {
    keyspace: Arc<Keyspace>,
    shard: Arc<Shard>,
    read: Read<A, T>,
}

impl<A: Arguments, T: Send + 'static> Batches for OnOneShard<A, T> {
    type Request = Request<A>;
    type Reply = Result<T, Redirect>;

    /// A batch holds up whatever else Redis has to do, so it is kept short.
    const MOST_IN_A_BATCH: usize = 128;
    /// More than one, so that Redis works on one batch while we read the reply to another.
    const MOST_BATCHES_IN_FLIGHT: usize = 4;

    async fn run(&self, batch: &[&Request<A>]) -> Vec<Result<Self::Reply, Failure>> {
        let results = self.keyspace.run(&self.shard, batch).await;
        let read = |(request, result): (&&Request<A>, Result<_, Failure>)| match result? {
            Ok(found) => Ok(Ok((self.read)(&request.id, &request.arguments, found)?)),
            Err(redirect) => Ok(Err(redirect)),
        };
        zip(batch, results).map(read).collect()
    }
}
