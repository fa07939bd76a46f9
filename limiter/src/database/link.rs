use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};

use super::{
    connection::{Connection, Options},
    errors::to_store_error,
    schema::{self, Tables},
};
use crate::{StoreError, store::within};

/// No backoff: however long the outage, the database is found again at once.
const DIAL_AT_MOST_EVERY: Duration = Duration::from_millis(100);

/// One connection, which its users take in turns.
///
/// After any error or timeout it is closed, and the next user opens another. That rolls back whatever was
/// under way, and after a failover it reaches the server that the address now leads to.
pub(super) struct Link {
    options: Options,
    tables: Arc<Tables>,
    pub timeout: Duration,
    state: Mutex<State>,
    must_renew: AtomicBool,
}

struct State {
    connection: Option<Connection>,
    next_dial: Instant,
    is_closed: bool,
}

impl Link {
    pub fn new(options: Options, tables: Arc<Tables>, timeout: Duration) -> Self {
        let state =
            Mutex::new(State { connection: None, next_dial: Instant::now(), is_closed: false });
        Self { options, tables, timeout, state, must_renew: false.into() }
    }

    /// Runs `work` on the connection. The timeout covers the wait for a turn, connecting, and the work.
    ///
    /// Only the limiter's own thread may call this.
    pub async fn call<T>(
        &self,
        work: impl AsyncFnOnce(&mut Connection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        within(self.timeout, async {
            let mut state = self.state.lock().await;
            let must_renew = self.must_renew.swap(false, Relaxed);
            let mut connection = match state.connection.take() {
                Some(connection) if !must_renew => connection,
                _ if state.is_closed => return Err(StoreError::ended()),
                _ => {
                    sleep_until(state.next_dial).await;
                    state.next_dial = Instant::now() + DIAL_AT_MOST_EVERY;
                    self.connect().await?
                }
            };
            let result = work(&mut connection).await?;
            state.connection = Some(connection);
            Ok(result)
        })
        .await
    }

    /// Has the next user open a new connection.
    pub fn renew(&self) {
        self.must_renew.store(true, Relaxed);
    }

    /// Closes the connection after the work that is under way, and opens no other.
    pub async fn close(&self) {
        let mut state = self.state.lock().await;
        state.is_closed = true;
        if let Some(connection) = state.connection.take() {
            // An error here means only that the server was not told. The connection is gone either way.
            let _ = connection.close().await;
        }
    }

    async fn connect(&self) -> Result<Connection, StoreError> {
        let mut connection = self.options.connect(self.timeout).await.map_err(to_store_error)?;
        schema::migrate(&mut connection, &self.tables).await?;
        Ok(connection)
    }
}
