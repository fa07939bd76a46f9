//! How shards follow a layout, in the cases that take a real Cluster too long.

mod scripts;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use fred::prelude::Value;

use super::{address::Address, layout::Layout, shards::Shards};
use crate::{StoreError, StoreErrorKind};

/// Gives `shards` a layout. Each range is its first slot, its last, and the host of its primary.
fn assign(shards: &Shards, ranges: &[(i64, i64, &str)]) {
    let ranges = ranges.iter().map(|&(first, last, host)| {
        Value::Array(vec![first.into(), last.into(), Value::Array(vec![host.into(), 7000.into()])])
    });
    let reply = Value::Array(ranges.collect());
    shards.assign(&Layout::of_a_cluster(reply, &Address::new("asked", 1)).unwrap());
}

fn two_shards() -> Shards {
    let shards = Shards::new(&Address::new("url", 1), Duration::from_secs(1));
    assign(&shards, &[(0, 99, "a"), (100, 16383, "b")]);
    shards
}

#[test]
fn slots_with_no_known_node_are_a_shard_of_their_own() {
    let shards = two_shards();
    assign(&shards, &[(200, 299, "?"), (0, 49, "a"), (100, 199, "b"), (300, 9999, "")]);

    for (slot, host) in [(0, "a"), (100, "b"), (300, "asked")] {
        assert_eq!(shards.of_slot(slot).primary(), Ok(Address::new(host, 7000)));
    }
    for slot in [50, 200, 16383] {
        assert_eq!(shards.of_slot(slot).primary().unwrap_err().kind(), StoreErrorKind::ClusterDown);
    }
    assert_eq!(shards.with_slots().len(), 4);
}

#[test]
fn a_failover_keeps_the_shard() {
    let shards = two_shards();
    let shard = shards.of_slot(0);
    let _named_by_a_redirect = shards.find_or_add(&Ok(Address::new("c", 7000)));
    assign(&shards, &[(0, 99, "c"), (100, 16383, "b")]);

    assert!(Arc::ptr_eq(&shard, &shards.of_slot(0)));
    assert_eq!(shard.primary(), Ok(Address::new("c", 7000)));
}

#[test]
fn a_slot_that_moves_has_lost_data_only_if_its_shard_was_down() {
    let shards = two_shards();
    let new_shard = &shards.of_slot(100).status;
    assign(&shards, &[(0, 49, "a"), (50, 16383, "b")]);
    assert!(!new_shard.may_have_lost_data.load(Relaxed));

    shards.of_slot(0).status.breaker.open(StoreError::Timeout(Duration::ZERO));
    assign(&shards, &[(0, 16383, "b")]);
    assert!(new_shard.may_have_lost_data.load(Relaxed));
}

#[tokio::test(start_paused = true)]
async fn a_shard_with_no_slots_is_retired_a_minute_after_it_was_last_needed() {
    let shards = two_shards();
    let (emptied, kept) = (shards.of_slot(0), shards.of_slot(100));
    let filling = || shards.find_or_add(&Ok(Address::new("c", 7000)));
    let filling_at_first = filling();
    assign(&shards, &[(0, 16383, "b")]);

    for is_retired in [false, true] {
        tokio::time::advance(Duration::from_secs(40)).await;
        shards.retire_the_idle();
        assert_eq!(emptied.retired.is_cancelled(), is_retired);
        assert!(!kept.retired.is_cancelled() && Arc::ptr_eq(&filling(), &filling_at_first));
    }
}
