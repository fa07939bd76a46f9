use std::sync::Arc;

use parking_lot::Mutex;

use crate::redis::{Redis, SignOfLife};

tokio::task_local! {
    /// For each Redis that kept this request waiting in vain, its last sign of life before that.
    static GAVE_UP: Arc<Mutex<Vec<SignOfLife>>>;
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
    GAVE_UP.try_with(|signs| signs.lock().contains(&redis.last_sign_of_life())) == Ok(true)
}

pub(crate) fn give_up_on(redis: &Redis) {
    let last = redis.last_sign_of_life();
    // Outside `per_request`, each call stands alone.
    let _ = GAVE_UP.try_with(|signs| {
        let mut signs = signs.lock();
        signs.retain(|sign| sign.redis != last.redis);
        signs.push(last);
    });
}
