//! Limits how many passwords are hashed at once, so that a flood of sign-ins by strangers cannot
//! keep known users out.
//!
//! There are two lanes, each with its own queue and its own limit on running jobs. One is for
//! strangers. The other is for requests with a known browser, a session or an emailed link.
//!
//! Anyone can create an account, so one account must not be able to fill the second lane. An
//! account may have one job in that lane for each of those three credentials. Its other jobs wait
//! in a separate queue first.

use std::{
    hash::{BuildHasher, RandomState},
    num::NonZero,
    panic::resume_unwind,
    sync::Arc,
    thread,
    time::Duration,
};

use prometheus_client::metrics::gauge::Gauge;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::spawn_blocking,
    time::{Instant, timeout_at},
};

use crate::{accounts::EmailAddress, error::Fault};

const WAITING_IN_A_LANE: usize = 64;
const WAITING_FOR_ONE_ACCOUNT: usize = 32;

/// An account's queue is picked from this many by a keyed hash. Two accounts may share a queue, but
/// there is no map that grows or needs cleaning up.
const ACCOUNT_QUEUES: usize = 1024;

/// The longest wait for a turn to hash. A password check has already reserved a point of its rate
/// limit, so this must be well under the 30 seconds after which a reservation expires.
const LONGEST_WAIT: Duration = Duration::from_secs(15);

/// The credential that came with a job, which decides where it waits. Each kind of credential is queued separately, so that someone with a stolen
/// cookie cannot fill the queue that the owner's reset link needs.
#[derive(Clone, Copy, Hash)]
pub enum HashPriority<'a> {
    Stranger,
    KnownBrowser(&'a EmailAddress),
    Session(&'a EmailAddress),
    LinkHolder(&'a EmailAddress),
}

pub struct Lanes {
    strangers: Queue,
    known: Queue,
    by_account: Vec<Queue>,
    queue_picker: RandomState,
    pub running: Gauge,
    pub waiting: Gauge,
}

impl Default for Lanes {
    fn default() -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            strangers: Queue::new(cores, WAITING_IN_A_LANE),
            known: Queue::new(cores.div_ceil(2), WAITING_IN_A_LANE),
            by_account: (0..ACCOUNT_QUEUES)
                .map(|_| Queue::new(1, WAITING_FOR_ONE_ACCOUNT))
                .collect(),
            queue_picker: RandomState::new(),
            running: Gauge::default(),
            waiting: Gauge::default(),
        }
    }
}

impl Lanes {
    pub(super) async fn run<T: Send + 'static>(
        &self,
        priority: HashPriority<'_>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let (deadline, waiting) = (Instant::now() + LONGEST_WAIT, Counted::by(&self.waiting));
        let turns = match priority {
            HashPriority::Stranger => (None, self.strangers.wait(deadline).await?),
            _ => {
                let own = &self.by_account
                    [self.queue_picker.hash_one(priority) as usize % ACCOUNT_QUEUES];
                (Some(own.wait(deadline).await?), self.known.wait(deadline).await?)
            }
        };
        drop(waiting);
        let is_stranger = matches!(priority, HashPriority::Stranger);
        let running = Counted::by(&self.running);
        // A blocking task cannot be cancelled, so the permits move into it. They are then held
        // until the work ends, even if this future is dropped.
        let done = spawn_blocking(move || {
            let _held = (running, turns);
            if is_stranger { at_low_priority(work) } else { work() }
        });
        Ok(done.await?)
    }
}

/// Runs `work` at a lower scheduling priority on Linux, so that other requests get most of the CPU
/// during a flood of sign-ins. On an idle machine the work is no slower. It runs on a new thread,
/// because an unprivileged thread cannot raise its priority again afterwards.
fn at_low_priority<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let lowered = || {
        // On other systems, `nice` would affect the whole process. If the call fails, the work runs
        // at normal priority.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(10);
        work()
    };
    thread::scope(|scope| scope.spawn(lowered).join()).unwrap_or_else(|panic| resume_unwind(panic))
}

/// Lets a fixed number of jobs run while a fixed number wait in order. Any more are refused.
struct Queue {
    /// One permit for each job that is running or waiting.
    places: Arc<Semaphore>,
    /// One permit for each job that is running.
    turns: Arc<Semaphore>,
}

impl Queue {
    fn new(at_once: usize, waiting: usize) -> Self {
        Self {
            places: Semaphore::new(at_once + waiting).into(),
            turns: Semaphore::new(at_once).into(),
        }
    }

    async fn wait(&self, deadline: Instant) -> Result<[OwnedSemaphorePermit; 2], Fault> {
        let place = Arc::clone(&self.places).try_acquire_owned().map_err(|_| Fault::Busy)?;
        match timeout_at(deadline, Arc::clone(&self.turns).acquire_owned()).await {
            Ok(Ok(turn)) => Ok([place, turn]),
            _ => Err(Fault::Busy),
        }
    }
}

/// Increments a gauge, and decrements it again when dropped.
struct Counted(Gauge);

impl Counted {
    fn by(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_strangers_hash_at_a_low_priority() {
        let (lanes, ana) = (Lanes::default(), "ana@example.com".parse().unwrap());
        let niceness = || rustix::process::getpriority_process(None).unwrap();
        let usual = niceness();
        assert_eq!(
            lanes.run(HashPriority::Stranger, niceness).await.unwrap(),
            (usual + 10).min(19)
        );
        assert_eq!(lanes.run(HashPriority::KnownBrowser(&ana), niceness).await.unwrap(), usual);
        assert_eq!(niceness(), usual);
    }
}
