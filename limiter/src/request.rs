use std::{
    collections::BTreeMap,
    ptr,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use parking_lot::Mutex;

use crate::store::ShardStatus;

tokio::task_local! {
    /// Each shard that kept this request waiting in vain, by its address in memory, with the number of
    /// signs of life that it had given by then.
    static GAVE_UP: Arc<Mutex<BTreeMap<usize, u64>>>;
}

/// Runs `work` as one request: once one of its calls to a store has gone unanswered, the rest use their
/// outage mode at once, until that store is heard from again. A request that meets five limits then
/// waits for one timeout, not five. On Cluster, this holds for each shard by itself.
///
/// Called inside another request, it joins that one, even if `work` is then spawned. The HTTP
/// quota layer calls this for everything that it wraps.
pub fn per_request<F: Future>(work: F) -> impl Future<Output = F::Output> {
    GAVE_UP.scope(GAVE_UP.try_get().unwrap_or_default(), work)
}

pub(crate) fn gave_up_on(shard: &ShardStatus) -> bool {
    let then = GAVE_UP.try_with(|all| all.lock().get(&ptr::from_ref(shard).addr()).copied());
    then == Ok(Some(shard.signs_of_life.load(Relaxed)))
}

pub(crate) fn give_up_on(shard: &ShardStatus) {
    let address = ptr::from_ref(shard).addr();
    // Outside `per_request`, each call stands alone.
    let _ = GAVE_UP.try_with(|all| all.lock().insert(address, shard.signs_of_life.load(Relaxed)));
}
