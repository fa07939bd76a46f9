use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{layout::Primary, link::Link};
use crate::{Store, store::ShardStatus};

/// The part of Redis that fails as one: a primary, and whichever replica takes over from it. One
/// server and Sentinel have one shard, and a Cluster has several.
#[derive(Debug)]
pub(crate) struct Shard {
    pub status: Arc<ShardStatus>,
    /// The connection for decisions and write-backs.
    pub link: Link,
    /// The probe has a connection to itself, so it never waits behind decisions.
    pub(super) probe_link: Link,
    pub(super) primary: Mutex<Primary>,
    pub(super) has_slots: AtomicBool,
    /// When it last had slots, or a redirect last led to it.
    pub(super) last_needed: Mutex<Instant>,
    /// Ends its background work.
    pub(super) retired: CancellationToken,
}

impl Shard {
    /// The `name` is used until it has had a primary.
    pub(super) fn new(primary: Primary, name: &str, timeout: Duration) -> Arc<Self> {
        let name = primary.as_ref().map_or(name.into(), ToString::to_string);
        Arc::new(Self {
            status: Arc::new(ShardStatus::new(Store::Redis, name)),
            link: Link::new(timeout),
            probe_link: Link::new(timeout),
            primary: Mutex::new(primary),
            has_slots: AtomicBool::new(false),
            last_needed: Mutex::new(Instant::now()),
            retired: CancellationToken::new(),
        })
    }

    /// A shard has none when its last slot has moved away, or while its first is moving in.
    pub fn has_slots(&self) -> bool {
        self.has_slots.load(Relaxed)
    }

    pub(super) fn primary(&self) -> Primary {
        self.primary.lock().clone()
    }

    /// Turns to another primary, as after a failover.
    pub(super) fn set_primary(&self, primary: Primary) {
        if let Ok(address) = &primary {
            *self.status.name.lock() = address.to_string();
        }
        let former = std::mem::replace(&mut *self.primary.lock(), primary);
        if former.is_ok() {
            self.drop_connections();
        }
    }

    pub(super) fn drop_connections(&self) {
        self.link.renew();
        self.probe_link.renew();
    }
}

/// A value for each shard, made when it is first needed.
#[derive(Debug)]
pub(crate) struct PerShard<T>(RwLock<Vec<(Arc<Shard>, T)>>);

impl<T> PerShard<T> {
    pub fn new() -> Self {
        Self(RwLock::default())
    }

    /// The result holds a lock, so do not keep it.
    pub fn get_or_insert(
        &self,
        shard: &Arc<Shard>,
        new: impl FnOnce() -> T,
    ) -> MappedRwLockReadGuard<'_, T> {
        let place =
            |all: &[(Arc<Shard>, T)]| all.iter().position(|(known, _)| Arc::ptr_eq(known, shard));
        let all = self.0.read();
        if let Some(place) = place(&all) {
            return RwLockReadGuard::map(all, |all| &all[place].1);
        }
        drop(all);

        let mut all = self.0.write();
        all.retain(|(known, _)| !known.retired.is_cancelled());
        let place = place(&all).unwrap_or_else(|| {
            all.push((Arc::clone(shard), new()));
            all.len() - 1
        });
        RwLockReadGuard::map(RwLockWriteGuard::downgrade(all), |all| &all[place].1)
    }
}
