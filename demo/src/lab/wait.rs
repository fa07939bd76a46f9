use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{Instant, sleep};

const LONGEST_WAIT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(50);

/// The pauses of a loop that waits for something, with a deadline.
pub(super) struct Wait {
    what: &'static str,
    deadline: Instant,
}

impl Wait {
    pub fn new(what: &'static str) -> Self {
        Self { what, deadline: Instant::now() + LONGEST_WAIT }
    }

    pub async fn pause(&self) -> Result<()> {
        ensure!(Instant::now() < self.deadline, "The lab gave up waiting for {}.", self.what);
        sleep(PAUSE).await;
        Ok(())
    }
}
