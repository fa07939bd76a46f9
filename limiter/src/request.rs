use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

tokio::task_local! {
    static GAVE_UP_ON_REDIS: Arc<AtomicBool>;
}

/// Runs `work` as one request: once one of its calls to Redis has failed, the rest use their
/// outage mode at once. A request that meets five limits then waits for one timeout, not five.
///
/// Called inside another request, it joins that one, even if `work` is then spawned. The HTTP
/// quota layer calls this for everything that it wraps.
pub fn per_request<F: Future>(work: F) -> impl Future<Output = F::Output> {
    GAVE_UP_ON_REDIS.scope(GAVE_UP_ON_REDIS.try_get().unwrap_or_default(), work)
}

pub(crate) fn gave_up() -> bool {
    GAVE_UP_ON_REDIS.try_with(|flag| flag.load(Relaxed)) == Ok(true)
}

pub(crate) fn give_up() {
    // Outside `per_request`, each call stands alone.
    let _ = GAVE_UP_ON_REDIS.try_with(|flag| flag.store(true, Relaxed));
}
