//! The state that all requests share: the database, the limits and the site's settings.

use std::sync::{Arc, atomic::AtomicBool};

use limiter::{Key, Limiter, Quota, http::ClientIp};
use tokio_util::task::TaskTracker;
use url::Url;

use crate::{
    accounts::{EmailAddress, Hasher, TokenOwners, User},
    db::Db,
    overrides::Overrides,
    policies::Limits,
};

/// The shared state, as it is passed to each use case.
pub type Services = Arc<AllServices>;

pub struct AllServices {
    pub db: Db,
    /// Whether the database failed its last probe.
    pub database_is_down: AtomicBool,
    pub limiter: Limiter,
    /// The limits as the settings have them. For `api` and `email`, use the methods below, which apply the
    /// `overrides`.
    pub limits: Limits,
    pub overrides: Overrides,
    pub hasher: Hasher,
    pub token_owners: TokenOwners,
    /// Tracks background tasks, and posts, which keep running if their client disconnects. Shutdown
    /// waits for them.
    pub tasks: TaskTracker,
    pub site: Site,
}

impl AllServices {
    /// The `api` limit at the rate that applies to this caller, and the key that their calls count under.
    pub fn api_limit(&self, user: Option<&User>, client: ClientIp) -> (Quota, Key) {
        let api = &self.limits.api;
        match user {
            Some(user) => (self.overrides.api_for_user(api, user, Some(client)), user.api_key()),
            None => self.overrides.api_for_client(api, client),
        }
    }

    /// The `email` limit at the rate that applies to this recipient, and the key that their mail counts under.
    pub fn email_limit(&self, to: &EmailAddress) -> (Quota, Key) {
        (self.overrides.email_for(&self.limits.email, Some(to)), to.mailbox_key())
    }
}

pub struct Site {
    pub url: Url,
    pub support: Option<String>,
    /// Whether `SMTP_URL` is set.
    pub sends_mail: bool,
    /// The email and password of the demo's account. `None` outside the demo.
    pub demo_account: Option<(&'static str, &'static str)>,
    /// The name of this process in logged events.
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
