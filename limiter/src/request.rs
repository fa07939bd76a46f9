use std::{
    collections::BTreeMap,
    ptr,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use parking_lot::Mutex;

use crate::redis::Redis;

tokio::task_local! {
    /// Each Redis that kept this request waiting in vain, by its address in memory, with the number of
    /// signs of life that it had given by then.
    static GAVE_UP: Arc<Mutex<BTreeMap<usize, u64>>>;
}

/// Runs `work` as one request: once one of its calls to Redis has gone unanswered, the rest use their
/// outage mode at once, until Redis is heard from again. A request that meets five limits then
/// waits for one timeout, not five.
///
/// Called inside another request, it joins that one, even if `work` is then spawned. The HTTP
/// quota layer calls this for everything that it wraps.
pub fn per_request<F: Future>(work: F) -> impl Future<Output = F::Output> {
    GAVE_UP.scope(GAVE_UP.try_get().unwrap_or_default(), work)
}

pub(crate) fn gave_up_on(redis: &Redis) -> bool {
    let then = GAVE_UP.try_with(|all| all.lock().get(&ptr::from_ref(redis).addr()).copied());
    then == Ok(Some(redis.signs_of_life.load(Relaxed)))
}

pub(crate) fn give_up_on(redis: &Redis) {
    let address = ptr::from_ref(redis).addr();
    // Outside `per_request`, each call stands alone.
    let _ = GAVE_UP.try_with(|all| all.lock().insert(address, redis.signs_of_life.load(Relaxed)));
}
