//! A lock for all processes that use one SQLite file.
//!
//! SQLite's own write lock cannot be held while a point is spent, because the limiter may need that lock to
//! count the point. So this lock is on an empty file beside the database.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use tokio::task::spawn_blocking;

use super::fair_queue::{FairQueue, Turn};

#[derive(Debug)]
pub(super) struct LockFile {
    path: PathBuf,
    /// This process's requests wait here, so that at most one thread waits for the file.
    queue: FairQueue,
}

/// Dropping it releases the lock, and so does the end of the process.
pub(super) struct HeldLock {
    _file: File,
    _turn: Turn,
}

impl LockFile {
    pub fn beside(database: &Path) -> Self {
        // Two processes may reach the same file through different links.
        let mut path = database.canonicalize().unwrap_or(database.into()).into_os_string();
        path.push("-lock");
        Self { path: path.into(), queue: FairQueue::new(1) }
    }

    pub async fn lock(&self) -> sqlx::Result<HeldLock> {
        let (turn, path) = (self.queue.wait().await?, self.path.clone());
        let locked = spawn_blocking(move || {
            let file = File::options().create(true).append(true).open(path)?;
            file.lock()?;
            io::Result::Ok(HeldLock { _file: file, _turn: turn })
        });
        let with_the_path = |error| io::Error::other(format!("{}: {error}", self.path.display()));
        Ok(locked.await.map_err(io::Error::other)?.map_err(with_the_path)?)
    }
}
