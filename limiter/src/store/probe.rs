//! Keeps finding out whether a shard can make decisions, and whether it has kept its data.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use tokio::time::{MissedTickBehavior, interval};

use super::ShardStatus;
use crate::{StoreError, report::Reporter};

const PERIOD: Duration = Duration::from_millis(250);
const FAILURES_TO_OPEN: u32 = 3;
const SUCCESSES_TO_CLOSE: u32 = 2;

/// A test write to one shard.
pub(crate) trait Probe: Send {
    /// Moves this process's marker on the shard forward, and returns it. It is `None` if the shard has no
    /// place for a marker now. `is_first` is true until a probe has passed, and again after one has failed.
    fn run(
        &mut self,
        is_first: bool,
    ) -> impl Future<Output = Result<Option<Marker>, StoreError>> + Send;

    /// Is called just before the breaker closes.
    fn before_reuse(&self);
}

/// A count of probes that is kept in the shard. It goes back if the shard is emptied, restored from a
/// snapshot, or replaced by a replica that lagged. Each process has its own, since the probes of others
/// would move a shared one forward again.
pub(crate) struct Marker {
    pub count: u64,
    /// Names the run of the server, if that is known. After a restart or a failover, a server can lack what was written
    /// after the last probe, which the count cannot show.
    pub server: Option<String>,
}

/// Probes the shard for ever, and moves its breaker.
pub(crate) async fn watch(mut probe: impl Probe, shard: &ShardStatus, reporter: &Reporter) {
    let mut ticks = interval(PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut failures, mut successes) = (0_u32, 0_u32);
    let mut last_marker: Option<Marker> = None;
    loop {
        ticks.tick().await;
        match probe.run(successes == 0).await {
            Ok(marker) => {
                if let Some(marker) = marker {
                    let may_have_lost_data = match &last_marker {
                        Some(last) => marker.count <= last.count || marker.server != last.server,
                        // Decisions may have reached the shard while the probes failed.
                        None => failures > 0,
                    };
                    shard.may_have_lost_data.fetch_or(may_have_lost_data, Relaxed);
                    last_marker = Some(marker);
                }
                (failures, successes) = (0, successes.saturating_add(1));
                shard.signs_of_life.fetch_add(1, Relaxed);
                if shard.breaker.is_open() && successes >= SUCCESSES_TO_CLOSE {
                    probe.before_reuse();
                    shard.breaker.close();
                }
            }
            Err(cause) => {
                (failures, successes) = (failures.saturating_add(1), 0);
                reporter.store_failed(shard.store, cause.clone());
                if !shard.breaker.is_open() && failures >= FAILURES_TO_OPEN {
                    shard.breaker.open(cause.clone());
                    let name = shard.name.lock().clone();
                    shard.outage_report.begin(reporter, shard.store, name, cause);
                }
            }
        }
    }
}
