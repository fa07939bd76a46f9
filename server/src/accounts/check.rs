//! The one password check. The auth limits live here, so no caller can skip them.

use std::{sync::Arc, time::Duration};

use app::{pages::LockScope, words::spoken};
use limiter::{Attempt, Guard, Key, Lock, Reserve, Standing, per_request};

use super::{
    EmailAddress, Password, Visitor,
    browsers::{self, KnownBrowser},
    users::{self, Credentials},
};
use crate::{
    error::Fault,
    mail::{self, Notice},
    services::App,
};

/// Checks whose clients have hung up are no longer requests, so they need a bound of their own.
const MOST_CHECKS: usize = 1024;

#[derive(Debug)]
pub enum Refusal {
    Wrong {
        tries_left: u32,
        next_lock: Duration,
    },
    Locked(Lockout),
    /// The password was right, and was changed a moment later.
    Outdated,
    Fault(Fault),
}

#[derive(Clone, Copy, Debug)]
pub struct Lockout {
    pub scope: LockScope,
    pub lock: Lock,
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
    app: &App,
    visitor: &Visitor,
    email: &EmailAddress,
    password: Password,
) -> Result<Verified, Refusal> {
    if app.tasks.len() >= MOST_CHECKS {
        return Err(Fault::Busy.into());
    }
    // Spawned, or a guesser could hang up before the failure is counted.
    let check = check(Arc::clone(app), visitor.clone(), email.clone(), password);
    app.tasks.spawn(per_request(check)).await?
}

async fn check(
    app: App,
    visitor: Visitor,
    email: EmailAddress,
    password: Password,
) -> Result<Verified, Refusal> {
    let credentials = users::credentials(&app.db, &email).await?;
    let known = browsers::recognise(&app.db, &visitor.known_as).await?;
    let browser = known.iter().find(|browser| browser.email == email);

    let limits = &app.limits;
    let mut points = Points::default();
    if let Some(browser) = browser {
        points.reserve(LockScope::Browser, &limits.browser, &browsers::key(&browser.id)).await?;
    } else {
        points.reserve(LockScope::Address, &limits.auth, &visitor.ip.key()).await?;
        if let Some(account) = &limits.account {
            points.reserve(LockScope::Account, account, &email.account_key()).await?;
        }
    }

    let hash = credentials.as_ref().map(|credentials| credentials.password_hash.clone());
    match (app.hasher.verify(password, hash).await, credentials) {
        (Ok(true), Some(credentials)) => {
            points.release().await;
            Ok(Verified { credentials, known })
        }
        (Ok(_), _) => {
            let standings = points.fail().await;
            if browser.is_some() {
                limits.auth.add_failure(&visitor.ip.key()).await;
            }
            tell_the_owner(&app, &email, &visitor, &standings).await;
            Err(refusal(&standings))
        }
        (Err(fault), _) => {
            points.release().await;
            Err(fault.into())
        }
    }
}

/// The points that one check holds.
#[derive(Default)]
struct Points(Vec<(LockScope, Attempt)>);

impl Points {
    /// If this one is refused, those before it are given back.
    async fn reserve(&mut self, scope: LockScope, guard: &Guard, key: &Key) -> Result<(), Refusal> {
        let refusal = match guard.reserve(key).await {
            Reserve::Granted(attempt) => {
                self.0.push((scope, attempt));
                return Ok(());
            }
            Reserve::Locked(lock) => Refusal::Locked(Lockout { scope, lock }),
            Reserve::Busy => Fault::Busy.into(),
        };
        self.release().await;
        Err(refusal)
    }

    async fn release(&mut self) {
        for (_, attempt) in self.0.drain(..) {
            attempt.release().await;
        }
    }

    async fn fail(self) -> Vec<(LockScope, Standing)> {
        let mut standings = Vec::new();
        for (scope, attempt) in self.0 {
            standings.push((scope, attempt.fail().await));
        }
        standings
    }
}

/// The longest lock, or else the counter that is nearest to one.
fn refusal(standings: &[(LockScope, Standing)]) -> Refusal {
    if let Some(lockout) = lockouts(standings).max_by_key(|lockout| lockout.lock.retry_after()) {
        return Refusal::Locked(lockout);
    }
    let tries = standings.iter().filter_map(|(_, s)| Some((s.remaining()?, s.next_lock())));
    let (tries_left, next_lock) = tries.min().unwrap_or((u32::MAX, Duration::ZERO));
    Refusal::Wrong { tries_left, next_lock }
}

fn lockouts(standings: &[(LockScope, Standing)]) -> impl Iterator<Item = Lockout> {
    standings
        .iter()
        .filter_map(|&(scope, standing)| Some(Lockout { scope, lock: standing.lock()? }))
}

/// Writes the notice whether or not the account exists, so that both take as long.
async fn tell_the_owner(
    app: &App,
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
        if let Err(error) = mail::notify(&app.db, Notice::Locked, email, visitor, &what).await {
            tracing::error!(%error, "the notice of a lock could not be stored");
        }
    }
}

/// The lock that keeps this visitor from every account, if there is one. Spends nothing.
pub async fn running_lock(app: &App, visitor: &Visitor) -> Result<Option<Lockout>, Fault> {
    let Some(lock) = app.limits.auth.peek(&visitor.ip.key()).await.lock() else {
        return Ok(None);
    };
    let mut locks = Vec::new();
    for browser in browsers::recognise(&app.db, &visitor.known_as).await? {
        match app.limits.browser.peek(&browsers::key(&browser.id)).await.lock() {
            Some(lock) => locks.push(Lockout { scope: LockScope::Browser, lock }),
            None => return Ok(None),
        }
    }
    let first_to_end = locks.into_iter().min_by_key(|lockout| lockout.lock.retry_after());
    Ok(first_to_end.or(Some(Lockout { scope: LockScope::Address, lock })))
}
