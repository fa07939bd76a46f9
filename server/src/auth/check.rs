//! The password check that signing in, getting a token and changing the password all use. It
//! applies the auth limits itself, so no caller can skip them.

use limiter::{Attempt, Denial, Guard, Key};
use words::spoken;

use super::{LockScope, Lockout};
use crate::{
    accounts::{
        EmailAddress, Password, Visitor, browsers,
        hasher::HashPriority,
        users::{self, Credentials},
    },
    db::Id,
    error::Fault,
    mail::{self, Notice},
    policies::BY_ACCOUNT,
    services::Services,
};

#[derive(Debug)]
pub enum PasswordError {
    Wrong,
    Locked(Lockout),
    Fault(Fault),
}

impl<E: Into<Fault>> From<E> for PasswordError {
    fn from(fault: E) -> Self {
        Self::Fault(fault.into())
    }
}

/// The result of a check in which the password was right.
pub(super) struct Verified {
    pub credentials: Credentials,
    /// The id of the visitor's browser, if it is known to this account.
    pub known_browser: Option<Id>,
}

/// Reserves a point on each limit that applies, and then checks the password. A wrong password
/// turns the points into failures, and any other outcome releases them.
///
/// A browser that is known to the account is limited by its own `browser` counter. Anyone else is
/// limited by IP address (`auth`) and by email (`account`).
///
/// `is_a_new_guess` is awaited only if the password is wrong. If it gives `false`, the wrong password is not
/// counted.
pub(super) async fn check_password(
    services: &Services,
    visitor: &Visitor,
    email: &EmailAddress,
    password: Password,
    is_a_new_guess: impl Future<Output = bool>,
) -> Result<Verified, PasswordError> {
    let known = browsers::recognise(&services.db, &visitor.browser_cookie).await?;
    let browser = known.iter().find(|browser| browser.email == *email);

    let limits = &services.limits;
    let mut points = Points::default();
    let priority = if let Some(browser) = browser {
        points.reserve(LockScope::Browser, limits.browser.of(&browser.id)).await?;
        HashPriority::KnownBrowser(email)
    } else {
        points.reserve(LockScope::Address, limits.auth.of(&visitor.ip)).await?;
        if let Some(account) = &limits.account {
            points.reserve(LockScope::Account, account.of(email)).await?;
        }
        HashPriority::Stranger
    };

    let account = verify(services, priority, email, password).await;
    if matches!(account, Ok(None)) && is_a_new_guess.await {
        // With the account as the target, support can find the locks that guesses at it have started.
        let target = (BY_ACCOUNT.key)(email);
        let lockouts = points.fail(&target).await;
        // A known browser reserved no point on its IP address, but its failure counts there too.
        if browser.is_some() {
            let (guard, address) = limits.auth.of(&visitor.ip);
            guard.add_failure_against(&address, &target).await;
        }
        tell_the_owner(services, email, visitor, &lockouts).await;
        let longest = lockouts.into_iter().max_by_key(|lockout| lockout.lock.retry_after());
        return Err(longest.map_or(PasswordError::Wrong, PasswordError::Locked));
    }
    points.release().await;
    let credentials = account?.ok_or(PasswordError::Wrong)?;
    Ok(Verified { credentials, known_browser: browser.map(|browser| browser.id.clone()) })
}

/// Returns the account's credentials, or `None` if the password is wrong or there is no such account.
async fn verify(
    services: &Services,
    priority: HashPriority<'_>,
    email: &EmailAddress,
    password: Password,
) -> Result<Option<Credentials>, Fault> {
    let credentials = users::credentials(&services.db, email).await?;
    let hash = credentials.as_ref().map(|credentials| credentials.password_hash.clone());
    let is_right = services.hasher.verify(priority, password, hash).await?;
    Ok(credentials.filter(|_| is_right))
}

/// The points that one check has reserved.
#[derive(Default)]
struct Points {
    held: Vec<(LockScope, Attempt)>,
}

impl Points {
    /// Reserves a point on `guard`. If that is refused, the points reserved so far are released.
    async fn reserve(
        &mut self,
        scope: LockScope,
        (guard, key): (&Guard, Key),
    ) -> Result<(), PasswordError> {
        let refusal = match guard.attempt(&key).await {
            Ok(attempt) => {
                self.held.push((scope, attempt));
                return Ok(());
            }
            Err(Denial::Locked(lock)) => PasswordError::Locked(Lockout { scope, lock }),
            Err(Denial::StoreDown) => Fault::StoreDown.into(),
            Err(_) => Fault::Busy.into(),
        };
        self.release().await;
        Err(refusal)
    }

    async fn release(&mut self) {
        for (_, attempt) in self.held.drain(..) {
            attempt.release().await;
        }
    }

    /// Counts each reserved point as a failure, and returns the locks that are in force afterwards.
    async fn fail(self, target: &Key) -> Vec<Lockout> {
        let mut lockouts = Vec::new();
        for (scope, attempt) in self.held {
            let standing = attempt.fail_against(target).await;
            lockouts.extend(standing.lock().map(|lock| Lockout { scope, lock }));
        }
        lockouts
    }
}

/// Stores a notice to the owner for each new lock on the account or on a known browser. The notice
/// is stored even if the account does not exist, so the response time does not reveal that.
async fn tell_the_owner(
    services: &Services,
    email: &EmailAddress,
    visitor: &Visitor,
    lockouts: &[Lockout],
) {
    for Lockout { scope, lock } in lockouts.iter().filter(|lockout| lockout.lock.is_new()) {
        let whom = match scope {
            LockScope::Address => continue,
            LockScope::Account => "new browsers",
            LockScope::Browser => "one of your browsers",
        };
        let what = format!("Paused for {whom}, for {}, after a try", spoken(lock.retry_after()));
        let store = async {
            // If this queued, the guesser could make it time out by flooding from the same address.
            let mut tx = services.db.begin_without_queueing().await?;
            mail::notify(services, &mut tx, Notice::Locked, email, visitor, &what).await?;
            tx.commit().await
        };
        if let Err(error) = store.await {
            tracing::error!(%error, "the notice of a lock could not be stored");
        }
    }
}
