//! What keys are called, in the crate and in Redis.

use std::collections::BTreeSet;

use fred::util::redis_keyslot;

use crate::{Key, redis::KeyNames};

#[test]
fn addresses_of_one_subscriber_share_a_key() {
    let id = |address: &str| Key::ip(address.parse().unwrap()).id().to_owned();
    assert_eq!(id("2001:db8:1:2:a:b:c:d"), "2001:db8:1:2::/64");
    assert_eq!(id("::ffff:203.0.113.7"), "203.0.113.7");
    for carrier in [
        "2001:0:4136:e378:8000:63bf:3fff:fdd2",
        "2002:c000:22d:7::1",
        "64:ff9b::192.0.2.45",
        "64:ff9b:1::192.0.2.45",
        "::ffff:0:192.0.2.45",
        "::192.0.2.45",
    ] {
        assert_eq!(id(carrier), "192.0.2.45", "{carrier}");
    }
    assert_eq!(
        (id("::1"), id("2001:db8::5efe:192.0.2.45")),
        ("::/64".into(), "2001:db8::/64".into())
    );
}

#[test]
fn long_and_personal_values_are_stored_as_hashes() {
    assert_eq!(Key::new("x".repeat(10_000)).id().len(), 32);
    let key = Key::hashed("abc", "a***");
    assert_eq!(key.id(), "ba7816bf8f01cfea414140de5dae2223");
    assert_eq!(key.to_string(), "a***");
}

#[test]
fn each_bucket_lies_in_the_middle_of_its_range() {
    let ids: Vec<_> = (0..10_000).map(|n| n.to_string()).collect();
    for buckets in [1_u8, 3, 12, 255] {
        let names = KeyNames::new("test".into(), Some(buckets.try_into().unwrap()));
        let names = names.of("w1:api", ids.iter().map(String::as_str));
        let slots: BTreeSet<_> = names.iter().map(|name| redis_keyslot(name)).collect();
        let buckets = u32::from(buckets);
        let halves = slots.into_iter().map(|slot| (u32::from(slot) + 1) * 2 * buckets / 16_384);
        assert!(halves.eq((1..2 * buckets).step_by(2)), "{buckets}");
    }
}

#[test]
fn keys_that_share_a_count_are_equal() {
    let keys =
        [Key::hashed("ana", "a***"), Key::hashed("ana", "other"), Key::hashed("bea", "a***")];
    assert_eq!(std::collections::HashSet::from(keys).len(), 2);
}
