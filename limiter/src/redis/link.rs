use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep_until},
};

use super::{KeyNames, batching, connection::Connection, dialer::Dialer, layout::Primary};
use crate::{StoreError, StoreErrorKind, store::within};

/// No backoff: however long the outage, Redis is found again at once.
const DIAL_AT_MOST_EVERY: Duration = Duration::from_millis(100);

/// A connection that replaces itself.
///
/// The client's own reconnection is off. It would replay queued commands, and count them late.
#[derive(Debug)]
pub(crate) struct Link {
    /// `None` while a connection is expected shortly, so that callers wait for it.
    state: watch::Sender<Option<Result<Arc<Connection>, StoreError>>>,
    renew: Notify,
    timeout: Duration,
}

impl Link {
    pub fn new(timeout: Duration) -> Self {
        Self { state: Default::default(), renew: Notify::new(), timeout }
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

    /// Waits until the attempt to connect that is under way has ended.
    pub(super) async fn connection(&self) -> Result<Arc<Connection>, StoreError> {
        let mut changes = self.state.subscribe();
        loop {
            if let Some(state) = changes.borrow_and_update().clone() {
                return match state {
                    // Nothing was sent on it, so the caller's request is known not to have run.
                    Ok(connection) if connection.closed.is_cancelled() => {
                        Err(StoreErrorKind::ConnectionLost.error(""))
                    }
                    state => state,
                };
            }
            // Cannot fail: `self` holds the sender.
            let _ = changes.changed().await;
        }
    }

    /// Dials again. Calls that are under way finish on the old connection.
    pub fn renew(&self) {
        self.disconnect(None);
        self.renew.notify_one();
    }

    /// Keeps a connection to whichever server `primary` names at the time of dialling. A link that
    /// carries batches is given the names of their `keys`, and tests on each connection whether those
    /// may share a call.
    pub(super) async fn keep(
        &self,
        dialer: &Dialer,
        primary: &Mutex<Primary>,
        keys: Option<&KeyNames>,
    ) {
        loop {
            let next_dial = Instant::now() + DIAL_AT_MOST_EVERY;
            let primary = primary.lock().clone();
            let serve = async {
                self.disconnect(self.serve(dialer, primary, keys).await.err());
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
        self.state.send_replace(failure.map(Err));
    }

    /// Offers one connection until it is of no more use.
    async fn serve(
        &self,
        dialer: &Dialer,
        primary: Primary,
        keys: Option<&KeyNames>,
    ) -> Result<(), StoreError> {
        let connection = Arc::new(dialer.dial_and_greet(&primary?).await?);
        if let Some(keys) = keys {
            batching::test(&connection, keys, dialer.timeout).await;
        }
        if connection.closed.is_cancelled() {
            return Err(StoreErrorKind::ConnectionLost.error(""));
        }
        self.state.send_replace(Some(Ok(Arc::clone(&connection))));
        if let Some(keys) = keys {
            let testing = batching::test_until_known(&connection, keys, dialer.timeout);
            connection.closed.run_until_cancelled(testing).await;
        }
        connection.closed.cancelled().await;
        Ok(())
    }
}
