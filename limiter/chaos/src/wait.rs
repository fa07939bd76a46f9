use std::{io, time::Duration};

use tokio::time::{Instant, sleep};

/// How long anything is waited for: far more than it needs, so that a busy machine fails nothing.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls `condition` until it holds, and returns how long that took.
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) -> io::Result<Duration> {
    let start = Instant::now();
    while !condition().await {
        pause(start, what).await?;
    }
    Ok(start.elapsed())
}

/// The step between two polls of a wait that began at `start`.
pub(crate) async fn pause(start: Instant, what: &str) -> io::Result<()> {
    if start.elapsed() > PATIENCE {
        let message = format!("gave up waiting until {what}");
        return Err(io::Error::new(io::ErrorKind::TimedOut, message));
    }
    sleep(Duration::from_millis(20)).await;
    Ok(())
}
