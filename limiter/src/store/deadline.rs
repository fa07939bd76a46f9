//! A timeout that measures the store, and not us.

use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::{StoreError, rules::millis};

const SLICES: u64 = 25;

/// Gives up on `work` once this thread has watched it for `timeout`.
///
/// The timeout is counted in slices, and one that ends late still counts as one. So a pause of the
/// whole process, such as a container's CPU quota makes, costs a single slice however long it is.
/// Only the limiter's own thread may call this: on a shared one, `work` could be held up while the
/// slices go by.
pub(crate) async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let slices = millis(timeout).clamp(1, SLICES) as u32;
    let time_runs_out = async {
        let slice = timeout / slices;
        let mut ticks = interval_at(Instant::now() + slice, slice);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for _ in 0..slices {
            ticks.tick().await;
        }
    };
    tokio::select! {
        biased;
        result = work => result,
        () = time_runs_out => Err(StoreError::Timeout(timeout)),
    }
}
