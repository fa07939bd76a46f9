//! The one password check. The auth limits live here, so no caller can skip them.

use std::time::Duration;

use limiter::{Attempt, Guard, Health, Key, Outage, Reserve, Standing};
use words::spoken;

use super::{LockScope, Lockout};
use crate::{
    accounts::{
        EmailAddress, Password, Visitor,
        browsers::{self, KnownBrowser},
        hasher::Asker,
        users::{self, Credentials},
    },
    error::Fault,
    mail::{self, Notice},
    services::Services,
};

/// How many checks from unknown browsers may be under way. The rest of the 1,024 requests in flight
/// are left for everyone else.
pub const MOST_STRANGERS: usize = 768;

#[derive(Debug)]
pub enum Refusal {
    /// With a warning, unless nothing is being counted.
    Wrong(Option<NextLock>),
    Locked(Lockout),
    Fault(Fault),
}

/// The lock that more wrong passwords would meet first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NextLock {
    pub tries_left: u32,
    /// It is the address's lock, which this known browser would pass and its neighbours not.
    pub for_neighbours: bool,
    pub length: Duration,
}

impl<E: Into<Fault>> From<E> for Refusal {
    fn from(fault: E) -> Self {
        Self::Fault(fault.into())
    }
}

/// Proof of a right password.
pub(super) struct Verified {
    pub credentials: Credentials,
    /// Every account that the visitor's browser is known to.
    pub known: Vec<KnownBrowser>,
}

pub(super) async fn check_password(
    services: &Services,
    visitor: &Visitor,
    email: &EmailAddress,
    password: Password,
) -> Result<Verified, Refusal> {
    let known = browsers::recognise(&services.db, &visitor.known_as).await?;
    let browser = known.iter().find(|browser| browser.email == *email);

    let (limits, address) = (&services.limits, visitor.ip.key());
    let mut points = Points { services, held: Vec::new() };
    let (asker, _place) = if let Some(browser) = browser {
        points.reserve(LockScope::Browser, &limits.browser, browsers::key(&browser.id)).await?;
        (Asker::KnownBrowser(email), None)
    } else {
        let place = services.strangers.try_acquire().map_err(|_| Fault::Busy)?;
        points.reserve(LockScope::Address, &limits.auth, address.clone()).await?;
        if let Some(account) = &limits.account {
            points.reserve(LockScope::Account, account, email.account_key()).await?;
        }
        (Asker::Stranger, Some(place))
    };

    match verify(services, asker, email, password).await {
        Ok(Some(credentials)) => {
            points.release().await;
            Ok(Verified { credentials, known })
        }
        Ok(None) => {
            let standings = points.fail(email).await;
            let mut of_neighbours = None;
            if browser.is_some() {
                let standing = limits.auth.add_failure(&address).await;
                record_a_new_lock(services, &limits.auth, &address, standing, email).await;
                of_neighbours = next_lock(standing, true).filter(|_| standing.lock().is_none());
            }
            tell_the_owner(services, email, visitor, &standings).await;
            Err(refusal(&standings, of_neighbours))
        }
        Err(fault) => {
            points.release().await;
            Err(fault.into())
        }
    }
}

/// The account, if there is one and this is its password.
async fn verify(
    services: &Services,
    asker: Asker<'_>,
    email: &EmailAddress,
    password: Password,
) -> Result<Option<Credentials>, Fault> {
    let credentials = users::credentials(&services.db, email).await?;
    let hash = credentials.as_ref().map(|credentials| credentials.password_hash.clone());
    let is_right = services.hasher.verify(asker, password, hash).await?;
    Ok(credentials.filter(|_| is_right))
}

/// The points that one check has reserved.
struct Points<'a> {
    services: &'a Services,
    held: Vec<(LockScope, &'a Guard, Key, Attempt)>,
}

impl<'a> Points<'a> {
    /// If this one is refused, those before it are given back.
    async fn reserve(
        &mut self,
        scope: LockScope,
        guard: &'a Guard,
        key: Key,
    ) -> Result<(), Refusal> {
        let needs_redis = guard.policy().outage() == Outage::Refuse;
        let refusal = match guard.reserve(&key).await {
            Reserve::Granted(attempt) => {
                self.held.push((scope, guard, key, attempt));
                return Ok(());
            }
            Reserve::Locked(lock) => Refusal::Locked(Lockout { scope, lock }),
            Reserve::Busy if needs_redis && self.services.limiter.health() == Health::Down => {
                Fault::RedisDown.into()
            }
            Reserve::Busy => Fault::Busy.into(),
        };
        self.release().await;
        Err(refusal)
    }

    async fn release(&mut self) {
        for (.., attempt) in self.held.drain(..) {
            attempt.release().await;
        }
    }

    async fn fail(self, email: &EmailAddress) -> Vec<(LockScope, Standing)> {
        let mut standings = Vec::new();
        for (scope, guard, key, attempt) in self.held {
            let standing = attempt.fail().await;
            record_a_new_lock(self.services, guard, &key, standing, email).await;
            standings.push((scope, standing));
        }
        standings
    }
}

async fn record_a_new_lock(
    services: &Services,
    guard: &Guard,
    key: &Key,
    standing: Standing,
    tried: &EmailAddress,
) {
    if standing.lock().is_some_and(|lock| lock.is_new()) {
        services.locks.record(guard.policy(), key, Some(&tried.account_key())).await;
    }
}

/// The longest lock, or else the counter that is nearest to one.
fn refusal(standings: &[(LockScope, Standing)], of_neighbours: Option<NextLock>) -> Refusal {
    if let Some(lockout) = lockouts(standings).max_by_key(|lockout| lockout.lock.retry_after()) {
        return Refusal::Locked(lockout);
    }
    let own = standings.iter().filter_map(|(_, standing)| next_lock(*standing, false));
    Refusal::Wrong(own.chain(of_neighbours).min())
}

fn next_lock(standing: Standing, for_neighbours: bool) -> Option<NextLock> {
    Some(NextLock {
        tries_left: standing.remaining()?,
        for_neighbours,
        length: standing.next_lock(),
    })
}

fn lockouts(standings: &[(LockScope, Standing)]) -> impl Iterator<Item = Lockout> {
    standings
        .iter()
        .filter_map(|&(scope, standing)| Some(Lockout { scope, lock: standing.lock()? }))
}

/// Writes the notice whether or not the account exists, so that both take as long.
async fn tell_the_owner(
    services: &Services,
    email: &EmailAddress,
    visitor: &Visitor,
    standings: &[(LockScope, Standing)],
) {
    for Lockout { scope, lock } in lockouts(standings).filter(|lockout| lockout.lock.is_new()) {
        let whom = match scope {
            LockScope::Address => continue,
            LockScope::Account => "new browsers",
            LockScope::Browser => "one of your browsers",
        };
        let what = format!("Paused for {whom}, for {}, after a try", spoken(lock.retry_after()));
        if let Err(error) = mail::notify(&services.db, Notice::Locked, email, visitor, &what).await
        {
            tracing::error!(%error, "the notice of a lock could not be stored");
        }
    }
}
