//! Who gets to hash when there is not enough for all: strangers are refused first.
//!
//! Strangers have one lane, and people who have shown who they are have another, each with threads
//! and a queue of its own. Anyone can get an account, so in the second lane each account has one
//! place at a time for each kind of proof, and its other requests wait outside.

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
const WAITING_FOR_ONE_ASKER: usize = 32;

/// Askers share these queues by a keyed hash, so that there is nothing to grow or to clean up.
const ASKER_QUEUES: usize = 1024;

/// Short enough that a reserved point does not lapse meanwhile.
const LONGEST_WAIT: Duration = Duration::from_secs(15);

/// The kinds of proof are kept apart, so that a stolen cookie cannot crowd out the owner's link.
#[derive(Clone, Copy, Hash)]
pub enum Asker<'a> {
    Stranger,
    KnownBrowser(&'a EmailAddress),
    Session(&'a EmailAddress),
    LinkHolder(&'a EmailAddress),
}

pub struct Lanes {
    strangers: Queue,
    known: Queue,
    by_asker: Vec<Queue>,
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
            by_asker: (0..ASKER_QUEUES).map(|_| Queue::new(1, WAITING_FOR_ONE_ASKER)).collect(),
            queue_picker: RandomState::new(),
            running: Gauge::default(),
            waiting: Gauge::default(),
        }
    }
}

impl Lanes {
    pub(super) async fn run<T: Send + 'static>(
        &self,
        asker: Asker<'_>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let (deadline, waiting) = (Instant::now() + LONGEST_WAIT, Counted::by(&self.waiting));
        let turns = match asker {
            Asker::Stranger => (None, self.strangers.wait(deadline).await?),
            _ => {
                let own = &self.by_asker[self.queue_picker.hash_one(asker) as usize % ASKER_QUEUES];
                (Some(own.wait(deadline).await?), self.known.wait(deadline).await?)
            }
        };
        drop(waiting);
        let is_stranger = matches!(asker, Asker::Stranger);
        let running = Counted::by(&self.running);
        // The turns go with the work, which cannot be cancelled.
        let done = spawn_blocking(move || {
            let _held = (running, turns);
            if is_stranger { at_low_priority(work) } else { work() }
        });
        Ok(done.await?)
    }
}

/// Lets requests have most of the cores that a flood of sign-ins would take. On an idle machine the
/// work is as fast as ever. It gets a new thread, since a thread cannot raise its priority again.
fn at_low_priority<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let lowered = || {
        // Elsewhere this would lower the whole process. If it is refused, the priority stays.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(10);
        work()
    };
    thread::scope(|scope| scope.spawn(lowered).join()).unwrap_or_else(|panic| resume_unwind(panic))
}

/// So many at once, so many waiting in order, and no more.
struct Queue {
    places: Arc<Semaphore>,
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

/// Adds one to a gauge for as long as it lives.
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
        assert_eq!(lanes.run(Asker::Stranger, niceness).await.unwrap(), (usual + 10).min(19));
        assert_eq!(lanes.run(Asker::KnownBrowser(&ana), niceness).await.unwrap(), usual);
        assert_eq!(niceness(), usual);
    }
}
