//! Lets actions take turns, so that none spoils what another measures.

use anyhow::{Result, bail};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::action::Action;

#[derive(Default)]
pub(super) struct Turns {
    status: Mutex<Status>,
    an_action_ended: Notify,
}

#[derive(Clone, Default)]
pub(super) struct Status {
    /// Oldest first. `Action::can_start_during` says which actions can run together.
    pub running: Vec<Action>,
    /// Why the last action failed, if it did.
    pub problem: Option<String>,
    /// Whether an action was refused during the running ones.
    pub has_refused_one: bool,
    /// A reset cancels this token, which cuts the running actions short.
    cancel: CancellationToken,
}

impl Status {
    pub fn has_room_for(&self, action: Action) -> bool {
        self.running.iter().all(|running| action.can_start_during(*running))
    }

    /// Adds the action to the running ones, and returns the token that cuts it short. Returns `None`
    /// if the same action is running already.
    fn begin(&mut self, action: Action) -> Result<Option<CancellationToken>> {
        if self.running.contains(&action) {
            return Ok(None);
        }
        if !self.has_room_for(action) {
            self.has_refused_one = true;
            bail!("That was not done, because the lab is busy. Try again in a moment.");
        }
        if action == Action::Reset {
            std::mem::take(&mut self.cancel).cancel();
        }
        self.running.push(action);
        self.problem = None;
        self.has_refused_one = false;
        Ok(Some(self.cancel.clone()))
    }
}

/// Ends an action's turn when it is dropped, however the action ended.
struct Turn<'a> {
    turns: &'a Turns,
    action: Action,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.turns.status.lock().running.retain(|running| *running != self.action);
        self.turns.an_action_ended.notify_waiters();
    }
}

impl Turns {
    pub fn status(&self) -> Status {
        self.status.lock().clone()
    }

    /// Runs `work` as the action, or fails if the lab is busy.
    pub async fn take(&self, action: Action, work: impl Future<Output = Result<()>>) -> Result<()> {
        let Some(cancel) = self.status.lock().begin(action)? else {
            // The second click of a double click only waits for the first.
            self.wait_until(|running| !running.contains(&action)).await;
            return Ok(());
        };
        let _turn = Turn { turns: self, action };
        if action == Action::Reset {
            self.wait_until(|running| running == [Action::Reset]).await;
        }
        let result = cancel.run_until_cancelled(work).await.unwrap_or(Ok(()));
        if let Err(error) = &result {
            self.status.lock().problem = Some(format!("{error:#}"));
        }
        result
    }

    async fn wait_until(&self, is_done: impl Fn(&[Action]) -> bool) {
        loop {
            let an_action_ended = self.an_action_ended.notified();
            if is_done(&self.status.lock().running) {
                return;
            }
            an_action_ended.await;
        }
    }
}
