//! Keeps work going when its caller's future, or the caller's whole runtime, is dropped.

use std::{io, thread};

use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use scopeguard::ScopeGuard;
use tokio::runtime::{self, Handle};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{ConfigError, StoreError};

/// Starts a thread with a runtime of its own. The thread ends, and drops its tasks, at `stop`.
pub(crate) fn start_thread(name: &str, stop: CancellationToken) -> Result<Handle, ConfigError> {
    let no_thread = |error: io::Error| ConfigError::Runtime(error.to_string());
    let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(no_thread)?;
    let handle = runtime.handle().clone();
    let run = move || runtime.block_on(stop.cancelled());
    thread::Builder::new().name(name.into()).spawn(run).map_err(no_thread)?;
    Ok(handle)
}

/// Runs `work` on the limiter's own `thread`. It goes on there even if this future is dropped.
pub(crate) fn run_on<T: Send + 'static>(
    thread: &Handle,
    work: impl Future<Output = Result<T, StoreError>> + Send + 'static,
) -> impl Future<Output = Result<T, StoreError>> {
    thread.spawn(work).unwrap_or_else(|ended| Err(StoreError::unreachable(&ended.to_string())))
}

/// Finishes one limiter's settlements, releases and support operations, and knows which are under way.
#[derive(Clone, Debug)]
pub(crate) struct Background {
    /// The limiter's own thread. A limiter without a store has none, but its work never has to wait.
    thread: Option<Handle>,
    under_way: TaskTracker,
}

impl Background {
    pub fn new(thread: Option<Handle>) -> Self {
        let under_way = TaskTracker::new();
        // A closed tracker still takes new work, and its `wait` returns whenever there is none.
        under_way.close();
        Self { thread, under_way }
    }

    /// Returns a future that runs `work`. If that future is dropped before its end, the rest of the
    /// work runs on the limiter's own thread.
    pub fn finish<T: Send + 'static>(
        self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> impl Future<Output = T> {
        let run_the_rest = move |work: BoxFuture<'static, T>| match self.thread {
            Some(thread) => drop(thread.spawn(work)),
            None => drop(work.now_or_never()),
        };
        let mut work = scopeguard::guard(self.under_way.track_future(work).boxed(), run_the_rest);
        async move {
            let result = work.as_mut().await;
            drop(ScopeGuard::into_inner(work));
            result
        }
    }

    /// In place of [`finish`](Self::finish), for a caller that cannot await. The work's first call to the store
    /// is queued before this returns, and so goes ahead of whatever the caller asks next.
    pub fn detach(self, work: impl Future<Output: Send> + Send + 'static) {
        self.finish(work).now_or_never();
    }

    pub async fn wait_until_idle(&self) {
        self.under_way.wait().await;
    }
}
