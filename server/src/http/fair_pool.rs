//! Shares something scarce between clients' addresses.
//!
//! An address is refused if its new total would be more than what is free now. So one flooding address can hold
//! half of the pool, and two settle at a third each. What they leave is for the addresses that hold less.

use std::{collections::HashMap, sync::Arc};

use limiter::Key;
use parking_lot::Mutex;

use crate::error::Fault;

pub(super) struct FairPool(Arc<Mutex<Holdings>>);

struct Holdings {
    free: usize,
    /// An address that holds nothing has no entry.
    by_address: HashMap<Key, usize>,
}

/// What one request has taken from a pool. Dropping it gives that back.
pub(super) struct Share {
    pool: Arc<Mutex<Holdings>>,
    address: Key,
    amount: usize,
}

impl FairPool {
    pub fn new(size: usize) -> Self {
        Self(Arc::new(Mutex::new(Holdings { free: size, by_address: HashMap::new() })))
    }

    pub fn empty_share(&self, address: &Key) -> Share {
        Share { pool: Arc::clone(&self.0), address: address.clone(), amount: 0 }
    }
}

impl Share {
    /// Grows the share to `amount`, or fails and leaves it as it is.
    pub fn grow_to(&mut self, amount: usize) -> Result<(), Fault> {
        let more @ 1.. = amount.saturating_sub(self.amount) else { return Ok(()) };
        let mut pool = self.pool.lock();
        let held = pool.by_address.get(&self.address).unwrap_or(&0) + more;
        if held > pool.free {
            return Err(Fault::Busy);
        }
        pool.by_address.insert(self.address.clone(), held);
        pool.free -= more;
        self.amount = amount;
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut pool = self.pool.lock();
        pool.free += self.amount;
        match pool.by_address.get_mut(&self.address) {
            Some(held) if *held > self.amount => *held -= self.amount,
            _ => drop(pool.by_address.remove(&self.address)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(pool: &FairPool, address: &str) -> Share {
        let mut share = pool.empty_share(&Key::new(address));
        while share.grow_to(share.amount + 1).is_ok() {}
        share
    }

    #[test]
    fn each_flood_leaves_room_for_the_next_address_and_all_comes_back() {
        let pool = FairPool::new(1024);
        let floods = ["a", "b", "c", "a"].map(|address| take_all(&pool, address));
        assert_eq!(floods.each_ref().map(|share| share.amount), [512, 256, 128, 0]);

        drop(floods);
        let holdings = pool.0.lock();
        assert_eq!((holdings.free, holdings.by_address.len()), (1024, 0));
    }
}
