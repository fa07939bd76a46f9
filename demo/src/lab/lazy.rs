//! The lab as its routes see it.

use std::sync::Arc;

use anyhow::Result;
use limiter::http::ClientIp;
use sink::Sink;
use tokio::sync::OnceCell;

use super::{Action, Lab, Setup, view};
use crate::state::LabState;

/// The lab's servers start with the first request that needs them.
pub struct LazyLab {
    pub setup: Setup,
    /// The demo's inbox, which a reset empties.
    inbox: Arc<Sink>,
    lab: OnceCell<Lab>,
}

impl LazyLab {
    pub fn new(setup: Setup, inbox: Arc<Sink>) -> Self {
        Self { setup, inbox, lab: OnceCell::new() }
    }

    pub async fn state(&self) -> Result<LabState> {
        let lab = self.get().await?;
        lab.system().observe().await?;
        Ok(view::state(lab))
    }

    pub async fn press(&self, action: Action, visitor: ClientIp) -> Result<()> {
        let lab = self.get().await?;
        let work = async {
            lab.perform(action).await?;
            // Locks are kept in the database too, so emptying Redis has lifted none.
            if action == Action::Reset {
                self.setup.host.unlock(visitor).await?;
                self.inbox.clear();
            }
            Ok(())
        };
        lab.turns.take(action, work).await
    }

    async fn get(&self) -> Result<&Lab> {
        self.lab.get_or_try_init(|| Lab::start(self.setup.clone())).await
    }
}
