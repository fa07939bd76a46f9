use std::{
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep_until},
};

use super::{connection::Connection, deadline::within, target::Target};
use crate::{StoreError, rules::Epoch};

/// No backoff: however long the outage, Redis is found again at once.
const DIAL_AT_MOST_EVERY: Duration = Duration::from_millis(100);

/// A connection that replaces itself.
///
/// The client's own reconnection is off. It would replay queued commands, and count them late.
#[derive(Debug)]
pub(crate) struct Link {
    /// `None` while a connection is expected shortly, so that callers wait for it.
    state: watch::Sender<Option<Result<Arc<Connection>, StoreError>>>,
    epochs_ended: AtomicU32,
    renew: Notify,
    pub timeout: Duration,
}

impl Link {
    pub fn new(timeout: Duration) -> Self {
        Self { state: Default::default(), epochs_ended: 0.into(), renew: Notify::new(), timeout }
    }

    pub fn is_connected(&self) -> bool {
        matches!(*self.state.borrow(), Some(Ok(_)))
    }

    pub fn epoch(&self) -> Epoch {
        Epoch(NonZeroU32::MIN.saturating_add(self.epochs_ended.load(Relaxed)))
    }

    pub fn begin_an_epoch(&self) {
        self.epochs_ended.fetch_add(1, Relaxed);
    }

    /// Runs `work` on the connection, within the timeout.
    pub(super) async fn call<T>(
        &self,
        work: impl AsyncFnOnce(&Connection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let mut used = None;
        let result =
            within(self.timeout, async { work(used.insert(self.connection().await?)).await }).await;
        if let Some(connection) = used {
            connection.close_if_broken(&result);
        }
        result
    }

    async fn connection(&self) -> Result<Arc<Connection>, StoreError> {
        let mut changes = self.state.subscribe();
        loop {
            if let Some(state) = changes.borrow_and_update().clone() {
                return state;
            }
            // Cannot fail: `self` holds the sender.
            let _ = changes.changed().await;
        }
    }

    /// Drops the connection, or the attempt under way, and dials again.
    pub fn renew(&self) {
        self.disconnect(None);
        self.renew.notify_one();
    }

    pub(super) async fn keep(&self, mut target: Target) {
        loop {
            let next_dial = Instant::now() + DIAL_AT_MOST_EVERY;
            let serve = async {
                self.disconnect(self.serve(&mut target).await.err());
                sleep_until(next_dial).await;
            };
            tokio::select! {
                biased;
                () = self.renew.notified() => self.disconnect(None),
                () = serve => {}
            }
        }
    }

    /// With a `failure`, callers fail at once. Without, they wait for the next connection.
    fn disconnect(&self, failure: Option<StoreError>) {
        self.begin_an_epoch();
        self.state.send_replace(failure.map(Err));
    }

    /// Offers one connection until it is of no more use.
    async fn serve(&self, target: &mut Target) -> Result<(), StoreError> {
        let connection = Arc::new(target.dial().await?);
        let _close_at_the_end = connection.closed.drop_guard_ref();
        self.state.send_replace(Some(Ok(Arc::clone(&connection))));
        connection.closed.run_until_cancelled(target.moved()).await;
        Ok(())
    }
}
