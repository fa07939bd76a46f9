//! The order in which requests get their turns at the database.
//!
//! Each address has one request in the queue at a time, and its other requests wait behind that one. So a
//! visitor waits for one request of a flood, and not for all of them.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use limiter::Key;
use tokio::{
    sync::{Mutex, OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

/// How long a request waits behind others of its own address. It is less than `LONGEST_WAIT`, so that a flood's
/// requests are told that the server is busy, and are not logged as faults of the database.
const LONGEST_WAIT_IN_LINE: Duration = Duration::from_secs(4);

tokio::task_local! {
    static CLIENT_ADDRESS: Key;
}

/// Runs `request`, whose queries then wait as those of `address`.
pub fn on_behalf_of<F: Future>(address: Key, request: F) -> impl Future<Output = F::Output> {
    CLIENT_ADDRESS.scope(address, request)
}

/// Dropping it lets the next request go on.
pub(super) type Turn = Option<OwnedSemaphorePermit>;

#[derive(Debug)]
pub(super) struct FairQueue {
    turns: Arc<Semaphore>,
    /// The requests of one address line up for its lock. Only the one that holds it waits for `turns`.
    lines: parking_lot::Mutex<HashMap<Key, Weak<Mutex<()>>>>,
}

impl FairQueue {
    pub fn new(turns_at_once: usize) -> Self {
        Self { turns: Semaphore::new(turns_at_once).into(), lines: Default::default() }
    }

    /// Work that is for no address, such as sending mail, skips this queue.
    ///
    /// Fails with `PoolTimedOut` if the address has too many requests ahead of this one.
    pub async fn wait(&self) -> sqlx::Result<Turn> {
        let Ok(address) = CLIENT_ADDRESS.try_get() else { return Ok(None) };
        if let Ok(turn) = Arc::clone(&self.turns).try_acquire_owned() {
            return Ok(Some(turn));
        }
        let in_line = timeout(LONGEST_WAIT_IN_LINE, self.line_of(address).lock_owned());
        let _first_in_line = in_line.await.map_err(|_| sqlx::Error::PoolTimedOut)?;
        Ok(Arc::clone(&self.turns).acquire_owned().await.ok())
    }

    fn line_of(&self, address: Key) -> Arc<Mutex<()>> {
        let mut lines = self.lines.lock();
        lines.get(&address).and_then(Weak::upgrade).unwrap_or_else(|| {
            // Forget the addresses that no longer wait.
            lines.retain(|_, line| line.strong_count() > 0);
            let line = Arc::default();
            lines.insert(address, Arc::downgrade(&line));
            line
        })
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn addresses_take_turns_and_background_work_does_not_wait() {
        let (queue, served) = (FairQueue::new(1), parking_lot::Mutex::new(String::new()));
        let request = async |address: char| {
            let _turn = on_behalf_of(Key::new(address.to_string()), queue.wait()).await;
            served.lock().push(address);
            tokio::task::yield_now().await;
        };
        let background = async {
            let _turn = queue.wait().await;
            served.lock().push('-');
        };
        tokio::join!(biased; join_all("aaaaabbc".chars().map(request)), background);
        assert_eq!(*served.lock(), "a-abcabaa");
    }
}
