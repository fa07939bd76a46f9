//! Takes a call to the [`Queue`] of its key's shard, and follows Redis's redirects.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::time::sleep;

use super::{
    Arguments, Keyspace, PerShard, Shard,
    errors::{CallError, Redirect},
    keyspace::{Request, SendMode},
    queue::{Queue, Read},
};
use crate::{StoreError, StoreErrorKind, rules::Epoch};

/// While the nodes agree, a call needs four tries at most: one for an outdated layout, one that is refused
/// with other keys, one alone, and one after `ASK`. More mean that they disagree, so those wait a moment.
const TRIES_AT_ONCE: usize = 4;
const MOST_TRIES: usize = 12;
const PAUSE: Duration = Duration::from_millis(25);

/// Runs one script on the keys of one [`Keyspace`]. A call has arguments `A`, and its caller gets a `T`.
pub(crate) struct Router<A, T> {
    keyspace: Arc<Keyspace>,
    read: Read<A, T>,
    queues: PerShard<Queue<A, T>>,
}

/// Where a call goes next.
pub(crate) struct Route {
    pub shard: Arc<Shard>,
    slot: u16,
}

impl<A: Arguments + Clone, T: Send + 'static> Router<A, T> {
    pub fn new(keyspace: Keyspace, read: Read<A, T>) -> Self {
        Self { keyspace: Arc::new(keyspace), read, queues: PerShard::new() }
    }

    pub fn route(&self, id: &str) -> Route {
        let slot = self.keyspace.slot(id);
        Route { shard: self.keyspace.redis.shards.of_slot(slot), slot }
    }

    pub fn epoch(&self, id: &str) -> Epoch {
        self.keyspace.redis.shards.epoch_of_slot(self.keyspace.slot(id))
    }

    /// Fails at once if the breaker of the key's shard is open.
    pub async fn call(&self, id: &str, arguments: A) -> Result<T, StoreError> {
        self.call_via(&mut self.route(id), id, arguments).await
    }

    /// As [`call`](Self::call), for a caller that has the key's route already. Afterwards the `route` has
    /// the shard that was asked last.
    pub async fn call_via(
        &self,
        route: &mut Route,
        id: &str,
        arguments: A,
    ) -> Result<T, StoreError> {
        let redis = &self.keyspace.redis;
        if !redis.shards.has_a_layout.initialized() {
            let waiting = Arc::clone(redis);
            redis.on_own_thread(async move { waiting.shards.wait_for_a_layout().await }).await?;
            *route = self.route(id);
        }

        let mut mode = SendMode::Batched;
        for tries in 1..=MOST_TRIES {
            route.shard.breaker.check()?;
            let request =
                Request { id: id.into(), slot: route.slot, mode, arguments: arguments.clone() };
            match self.send(&route.shard, request).await {
                // A redirect means that the call changed nothing, so the next try cannot count twice.
                Err(CallError::Redirect(redirect)) => {
                    (*route, mode) = self.next_try(redirect, id, mode)
                }
                Err(CallError::Failed(error)) => return Err(error),
                Ok(result) => return Ok(result),
            }
            if tries >= TRIES_AT_ONCE {
                // The caller's executor may have no timer.
                redis.on_own_thread(async { sleep(PAUSE).map(Ok).await }).await?;
            }
        }
        Err(StoreErrorKind::Other.error("its nodes disagree about which of them holds a slot"))
    }

    fn next_try(&self, redirect: Redirect, id: &str, mode: SendMode) -> (Route, SendMode) {
        let shards = &self.keyspace.redis.shards;
        shards.learn_from(&redirect);
        let route_to = |node| Route { shard: shards.find_or_add(&Ok(node)), ..self.route(id) };
        match redirect {
            Redirect::Moved(node) if mode == SendMode::Batched => {
                (route_to(node), SendMode::Batched)
            }
            Redirect::Moved(node) => (route_to(node), SendMode::Alone),
            Redirect::Ask(node) => (route_to(node), SendMode::Asking),
            Redirect::TryAlone => (self.route(id), SendMode::Alone),
        }
    }

    fn send(
        &self,
        shard: &Arc<Shard>,
        request: Request<A>,
    ) -> impl Future<Output = Result<T, CallError>> + use<A, T> {
        let start =
            || Queue::start(Arc::clone(&self.keyspace), Arc::clone(shard), Arc::clone(&self.read));
        self.queues.get_or_insert(shard, start).call(request)
    }
}

impl<A, T> std::fmt::Debug for Router<A, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Router").field(&self.keyspace.name).finish()
    }
}
