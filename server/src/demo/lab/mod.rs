//! The lab's server side. It runs two servers of its own, and knows them only by their answers and
//! their logs. To read it, start at `action.rs`, and go on to `stage.rs`.

mod action;
mod board;
mod cast;
mod round;
mod routes;
mod servers;
mod stage;
mod surface;
mod tour;
mod view;

use std::{path::Path, time::Duration};

use anyhow::{Result, bail};
use chaos::Redis;
use parking_lot::Mutex;
use tokio::sync::Mutex as AsyncMutex;
use tokio_util::sync::CancellationToken;

pub(super) use self::routes::routes;
use self::{action::Action, stage::Stage};
use crate::accounts::hasher::PasswordHash;

/// Takes one action at a time, so that none spoils what another measures.
pub struct Lab {
    stage: Stage,
    turn: AsyncMutex<()>,
    status: Mutex<Status>,
}

#[derive(Default)]
struct Status {
    doing: Option<Action>,
    cut_short: CancellationToken,
    problem: Option<String>,
}

impl Lab {
    pub async fn start(
        folder: &Path,
        redis: Option<Redis>,
        timeout: Duration,
        hash: PasswordHash,
    ) -> Result<Self> {
        let stage = Stage::start(folder, redis, timeout, hash).await?;
        Ok(Self { stage, turn: AsyncMutex::default(), status: Mutex::default() })
    }

    async fn press(&self, action: Action) -> Result<()> {
        self.status.lock().problem = None;
        let done = self.take_turn(action).await;
        if let Err(error) = &done {
            self.status.lock().problem = Some(format!("{error:#}"));
        }
        done
    }

    async fn take_turn(&self, action: Action) -> Result<()> {
        let doing = self.status.lock().doing;
        match (doing, action) {
            // A second click only waits for the first.
            (Some(doing), _) if doing == action => {
                drop(self.turn.lock().await);
                return Ok(());
            }
            (Some(Action::Play(_) | Action::SameGuesser), Action::Strike(_)) => {
                return action.perform(&self.stage).await;
            }
            (Some(_), Action::Reset) => self.status.lock().cut_short.cancel(),
            (Some(_), _) => bail!("That was not done, since the lab was busy. Press it again."),
            (None, _) => {}
        }
        let (_turn, cut_short) = (self.turn.lock().await, CancellationToken::new());
        *self.status.lock() =
            Status { doing: Some(action), cut_short: cut_short.clone(), problem: None };
        let done = cut_short.run_until_cancelled(action.perform(&self.stage)).await;
        self.status.lock().doing = None;
        done.unwrap_or(Ok(()))
    }
}
