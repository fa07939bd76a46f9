use std::sync::{Arc, atomic::AtomicBool};

use limiter::Limiter;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;
use url::Url;

use crate::{
    accounts::{Hasher, TokenOwners},
    db::Db,
    locks::LockLog,
    policies::Limits,
};

/// What every use case is given.
pub type Services = Arc<AllServices>;

pub struct AllServices {
    pub db: Db,
    /// Whether the database failed its last probe.
    pub database_is_down: AtomicBool,
    pub limiter: Limiter,
    pub limits: Limits,
    pub locks: LockLog,
    pub hasher: Hasher,
    pub token_owners: TokenOwners,
    /// Room for password checks by visitors whom nobody knows.
    pub strangers: Semaphore,
    /// Work that goes on when its client hangs up. Shutdown waits for it.
    pub tasks: TaskTracker,
    pub site: Site,
}

pub struct Site {
    pub url: Url,
    pub support: Option<String>,
    /// In the demo: an email and a password that work.
    pub demo_account: Option<(&'static str, &'static str)>,
    /// What events call this process.
    pub instance: String,
}

impl Site {
    pub fn is_demo(&self) -> bool {
        self.demo_account.is_some()
    }

    pub fn is_https(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// The public address of `path`, which is empty or starts with a slash.
    pub fn link(&self, path: &str) -> String {
        format!("{}{path}", self.url.origin().ascii_serialization())
    }
}
