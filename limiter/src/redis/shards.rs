//! Which [`Shard`] holds each slot.

use std::{
    fmt, ptr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use fred::util::redis_keyslot;
use futures_util::FutureExt;
use parking_lot::RwLock;
use tokio::{
    sync::{Notify, SetOnce, watch},
    time::Instant,
};

use super::{
    address::Address,
    errors::Redirect,
    key_names::SLOTS,
    layout::{Layout, Primary},
    shard::{PerShard, Shard},
};
use crate::{StoreError, store::ShardStatus, store::within};

/// A shard with no slots is kept this long after it was last needed, to finish its calls and write-backs.
const KEEP_AN_IDLE_SHARD_FOR: Duration = Duration::from_secs(60);

/// Among this many names, one falls on any shard, even one with a single slot.
const KEY_NAMES: u32 = 1 << 18;

pub(crate) struct Shards {
    slots: RwLock<Vec<Arc<Shard>>>,
    all: RwLock<Vec<Arc<Shard>>>,
    added: watch::Sender<()>,
    /// Whether a layout has ever divided the slots.
    is_sharded: AtomicBool,
    /// Set with the first layout. Until then, all slots belong to a shard that has no primary.
    pub(super) has_a_layout: SetOnce<()>,
    /// Asks for a new layout, since Redis has said that this one is out of date.
    pub(super) slot_moved: Notify,
    pub(super) timeout: Duration,
}

impl Shards {
    pub(super) fn new(main_host: &Address, timeout: Duration) -> Self {
        let unknown = Err(StoreError::unreachable("no answer yet"));
        let shard = Shard::new(unknown, &main_host.to_string(), timeout);
        shard.has_slots.store(true, Relaxed);
        Self {
            slots: RwLock::new(vec![Arc::clone(&shard); SLOTS]),
            all: RwLock::new(vec![shard]),
            added: watch::Sender::new(()),
            is_sharded: AtomicBool::new(false),
            has_a_layout: SetOnce::new(),
            slot_moved: Notify::new(),
            timeout,
        }
    }

    /// The slot of a key, which `hash` works out. While one shard has all slots, every key counts as
    /// slot 0, which saves hashing it.
    pub(super) fn slot(&self, hash: impl FnOnce() -> u16) -> u16 {
        if self.is_sharded.load(Relaxed) { hash() } else { 0 }
    }

    /// Only the limiter's own thread may call this.
    pub(super) async fn wait_for_a_layout(&self) -> Result<(), StoreError> {
        within(self.timeout, self.has_a_layout.wait().map(|()| Ok(()))).await
    }

    /// Takes note of what a redirect shows.
    pub(super) fn note(&self, redirect: &Redirect) {
        if let Redirect::Moved(_) = redirect {
            self.slot_moved.notify_one();
        }
    }

    pub fn of_slot(&self, slot: u16) -> Arc<Shard> {
        Arc::clone(&self.slots.read()[usize::from(slot)])
    }

    /// Finds a key that falls on this shard. It tries `name(number)` for each number from `first` on, and
    /// returns the number. There is none if the shard has no slots.
    pub(super) fn find_a_key_on(
        &self,
        shard: &Shard,
        first: u32,
        name: impl Fn(u32) -> String,
    ) -> Option<u32> {
        let numbers = (0..KEY_NAMES).map(|tried| (first + tried) % KEY_NAMES);
        numbers.take_while(|_| shard.has_slots()).find(|number| {
            let slot = self.slot(|| redis_keyslot(name(*number).as_bytes()));
            ptr::eq(&*self.of_slot(slot), shard)
        })
    }

    pub fn statuses(&self) -> Vec<Arc<ShardStatus>> {
        self.all.read().iter().map(|shard| Arc::clone(&shard.status)).collect()
    }

    pub fn any_is_down(&self) -> bool {
        self.all.read().iter().any(|shard| shard.status.breaker.is_open())
    }

    pub fn with_slots(&self) -> Vec<Arc<Shard>> {
        self.all.read().iter().filter(|shard| shard.has_slots()).cloned().collect()
    }

    /// Spawns `work` for each shard, and for each later one, until that shard is retired.
    pub async fn spawn_for_each<F>(&self, work: impl Fn(Arc<Shard>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.has_a_layout.wait().await;
        let started = PerShard::new();
        let mut added = self.added.subscribe();
        loop {
            for shard in self.all.read().iter() {
                let _ = started.get_or_insert(shard, || {
                    // Boxed, since the client's futures are large enough to overflow a stack in a debug build.
                    let work = Box::pin(work(Arc::clone(shard)));
                    tokio::spawn(shard.retired.clone().run_until_cancelled_owned(work));
                });
            }
            // Cannot fail: `self` holds the sender.
            let _ = added.changed().await;
        }
    }

    /// The shard that has this primary, or else a new one. Either way it is not retired for a while.
    pub(super) fn find_or_add(&self, primary: &Primary) -> Arc<Shard> {
        let mut all = self.all.write();
        let known = all.iter().filter(|shard| shard.primary() == *primary);
        if let Some(shard) = known.max_by_key(|shard| shard.has_slots()) {
            *shard.last_needed.lock() = Instant::now();
            return Arc::clone(shard);
        }
        let shard = Shard::new(primary.clone(), "none", self.timeout);
        all.push(Arc::clone(&shard));
        self.added.send_replace(());
        shard
    }

    /// Gives each slot to the shard of its primary.
    pub(super) fn assign(&self, layout: &Layout) {
        self.is_sharded.fetch_or(layout.ranges.len() > 1, Relaxed);
        let mut slots = self.slots.write();
        let is_in_the_layout =
            |primary: Primary| layout.ranges.iter().any(|(_, its)| *its == primary);
        for (range, primary) in &layout.ranges {
            // If a new primary has the slots of one that is gone, their shard has failed over.
            let former = &slots[range.start];
            let is_new = self.with_slots().iter().all(|shard| shard.primary() != *primary);
            if is_new && !is_in_the_layout(former.primary()) {
                former.set_primary(primary.clone());
            }

            let shard = self.find_or_add(primary);
            for slot in &mut slots[range.clone()] {
                // A shard that is down cannot have passed its data on.
                if !Arc::ptr_eq(slot, &shard) && slot.status.breaker.is_open() {
                    shard.status.may_have_lost_data.store(true, Relaxed);
                }
                *slot = Arc::clone(&shard);
            }
            shard.has_slots.store(true, Relaxed);
        }
        for shard in self.with_slots() {
            *shard.last_needed.lock() = Instant::now();
            shard.has_slots.store(is_in_the_layout(shard.primary()), Relaxed);
        }
        let _ = self.has_a_layout.set(());
    }

    pub(super) fn retire_the_idle(&self) {
        let is_idle = |shard: &mut Arc<Shard>| {
            !shard.has_slots() && shard.last_needed.lock().elapsed() > KEEP_AN_IDLE_SHARD_FOR
        };
        for shard in self.all.write().extract_if(.., is_idle) {
            shard.retired.cancel();
            shard.drop_connections();
        }
    }
}

impl fmt::Debug for Shards {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.all.read().iter()).finish()
    }
}
