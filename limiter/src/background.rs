//! Keeps work going when its caller's future, or the caller's whole runtime, is dropped.

use std::{io, thread};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::runtime::{self, Handle};
use tokio_util::sync::CancellationToken;

use crate::ConfigError;

/// Starts a thread with a runtime of its own. The thread ends, and drops its tasks, at `stop`.
pub(crate) fn start_thread(name: &str, stop: CancellationToken) -> Result<Handle, ConfigError> {
    let no_thread = |error: io::Error| ConfigError::Runtime(error.to_string());
    let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(no_thread)?;
    let handle = runtime.handle().clone();
    let run = move || runtime.block_on(stop.cancelled());
    thread::Builder::new().name(name.into()).spawn(run).map_err(no_thread)?;
    Ok(handle)
}

/// Runs `work` on the limiter's own `thread`, with nobody waiting for it. A limiter without Redis has
/// no thread, but its work never has to wait, and so is done on the spot.
pub(crate) fn detach(thread: Option<&Handle>, work: impl Future + Send + 'static) {
    match thread {
        Some(thread) => drop(thread.spawn(work.map(drop))),
        None => drop(work.now_or_never()),
    }
}

/// Awaits `work`. If this future is dropped half way, the rest of the work is [detached](detach).
pub(crate) async fn finish<T: Send + 'static>(
    thread: Option<Handle>,
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    let detach_the_rest = |work: BoxFuture<'static, T>| detach(thread.as_ref(), work);
    let mut work = scopeguard::guard(work.boxed(), detach_the_rest);
    let result = work.as_mut().await;
    drop(scopeguard::ScopeGuard::into_inner(work));
    result
}
