//! The state that all requests share: the database, the limits and the site's settings.

use std::sync::{Arc, atomic::AtomicBool};

use limiter::Limiter;
use tokio_util::task::TaskTracker;
use url::Url;

use crate::{
    accounts::{Hasher, TokenOwners},
    db::Db,
    policies::Limits,
};

/// The shared state, as it is passed to each use case.
pub type Services = Arc<AllServices>;

pub struct AllServices {
    pub db: Db,
    /// Whether the database failed its last probe.
    pub database_is_down: AtomicBool,
    pub limiter: Limiter,
    pub limits: Limits,
    pub hasher: Hasher,
    pub token_owners: TokenOwners,
    /// Tracks background tasks, and posts, which keep running if their client disconnects. Shutdown
    /// waits for them.
    pub tasks: TaskTracker,
    pub site: Site,
}

pub struct Site {
    pub url: Url,
    pub support: Option<String>,
    /// Whether `SMTP_URL` is set.
    pub sends_mail: bool,
    pub additions: Additions,
    /// The name of this process in logged events.
    pub instance: String,
}

/// What a command other than `serve`, such as the demo, adds to the ordinary pages.
#[derive(Clone, Copy, Default)]
pub struct Additions {
    /// The address and the label of each extra link in the navigation.
    pub more_links: &'static [(&'static str, &'static str)],
    /// The same for a button on the home page.
    pub featured_link: Option<(&'static str, &'static str)>,
    /// An email and a password that work, for the examples in `/api/docs`.
    pub example_account: Option<(&'static str, &'static str)>,
}

impl Site {
    pub fn is_https(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// The public address of `path`, which is empty or starts with a slash.
    pub fn link(&self, path: &str) -> String {
        format!("{}{path}", self.url.origin().ascii_serialization())
    }
}
