//! A lock for all processes that use one SQLite file.
//!
//! SQLite's own write lock cannot be held while a point is spent, because the limiter may need that lock to
//! count the point. So this lock is on an empty file beside the database.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    task::spawn_blocking,
};

#[derive(Debug)]
pub(super) struct LockFile {
    path: PathBuf,
    /// This process's callers wait here, in order, so that at most one thread waits for the file.
    queue: Arc<Mutex<()>>,
}

/// Dropping it releases the lock, and so does the end of the process.
pub(super) struct HeldLock {
    _file: File,
    _front_of_the_queue: OwnedMutexGuard<()>,
}

impl LockFile {
    pub fn beside(database: &Path) -> Self {
        // Two processes may reach the same file through different links.
        let mut path = database.canonicalize().unwrap_or(database.into()).into_os_string();
        path.push("-lock");
        Self { path: path.into(), queue: Arc::default() }
    }

    pub async fn lock(&self) -> sqlx::Result<HeldLock> {
        let (front, path) = (Arc::clone(&self.queue).lock_owned().await, self.path.clone());
        let locked = spawn_blocking(move || {
            let file = File::options().create(true).append(true).open(path)?;
            file.lock()?;
            Ok(HeldLock { _file: file, _front_of_the_queue: front })
        });
        locked.await.map_err(io::Error::other)?
    }
}
