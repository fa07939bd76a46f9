use limiter::Lock;

use crate::{
    accounts::{Visitor, browsers},
    error::Fault,
    services::Services,
};

/// What a lock covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockScope {
    Address,
    Account,
    Browser,
}

#[derive(Clone, Copy, Debug)]
pub struct Lockout {
    pub scope: LockScope,
    pub lock: Lock,
}

/// The lock that keeps this visitor from every account, if there is one. Spends nothing.
pub async fn running_lock(
    services: &Services,
    visitor: &Visitor,
) -> Result<Option<Lockout>, Fault> {
    let Some(lock) = services.limits.auth.peek(&visitor.ip.key()).await.lock() else {
        return Ok(None);
    };
    let mut locks = Vec::new();
    for browser in browsers::recognise(&services.db, &visitor.known_as).await? {
        match services.limits.browser.peek(&browsers::key(&browser.id)).await.lock() {
            Some(lock) => locks.push(Lockout { scope: LockScope::Browser, lock }),
            None => return Ok(None),
        }
    }
    let first_to_end = locks.into_iter().min_by_key(|lockout| lockout.lock.retry_after());
    Ok(first_to_end.or(Some(Lockout { scope: LockScope::Address, lock })))
}
