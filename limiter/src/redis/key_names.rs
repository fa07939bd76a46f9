//! What a key is called in Redis.

use std::num::NonZeroU8;

use bytes::{Bytes, BytesMut};
use fred::util::redis_keyslot;

pub(super) const SLOTS: usize = 16_384;

/// `NAMESPACE:STORE:ID`, or with buckets `NAMESPACE:{TAG}:STORE:ID`.
///
/// A Cluster places a key by what is in its first braces, so the keys of a bucket share a slot, and
/// can share a script call. These names are a stored format: a change would move every key.
#[derive(Debug)]
pub(crate) struct KeyNames {
    pub namespace: String,
    /// What the keys of each bucket start with. Never empty.
    prefixes: Vec<String>,
}

impl KeyNames {
    pub fn new(namespace: String, buckets: Option<NonZeroU8>) -> Self {
        let prefixes = match buckets.map(|buckets| usize::from(buckets.get())) {
            Some(buckets) => tags(buckets).map(|tag| format!("{namespace}:{{{tag}}}:")).collect(),
            None => vec![format!("{namespace}:")],
        };
        Self { namespace, prefixes }
    }

    /// The name of each id. `store` is a format and a policy, as in `r2:api`.
    pub fn of<'a>(&self, store: &str, ids: impl ExactSizeIterator<Item = &'a str>) -> Vec<Bytes> {
        // The names are cut from one buffer, which saves an allocation for each.
        let mut buffer = BytesMut::with_capacity(64 * ids.len());
        let names = ids.map(|id| {
            for part in self.parts(store, id) {
                buffer.extend_from_slice(part.as_bytes());
            }
            buffer.split().freeze()
        });
        names.collect()
    }

    /// The Cluster slot of the id's name.
    pub fn slot(&self, store: &str, id: &str) -> u16 {
        redis_keyslot(self.parts(store, id).concat().as_bytes())
    }

    pub fn has_buckets(&self) -> bool {
        self.prefixes[0].contains('{')
    }

    /// The number of the id's bucket. Without buckets, all ids count as one bucket.
    pub fn bucket(&self, id: &str) -> usize {
        match self.prefixes.len() {
            1 => 0,
            buckets => slot(id) % buckets,
        }
    }

    /// What the names in bucket 0 start with.
    pub fn first_prefix(&self) -> &str {
        &self.prefixes[0]
    }

    /// What the names of each bucket start with.
    pub fn prefixes(&self) -> &[String] {
        &self.prefixes
    }

    fn parts<'a>(&'a self, store: &'a str, id: &'a str) -> [&'a str; 4] {
        [&self.prefixes[self.bucket(id)], store, ":", id]
    }
}

/// Cuts the slots into equal ranges, and gives for each the lowest number whose slot is its middle.
/// Shards that hold equal ranges then hold equally many buckets, which random tags would not give.
fn tags(buckets: usize) -> impl Iterator<Item = u32> {
    let mut lowest = vec![0; SLOTS];
    // Every slot has a number below this.
    for number in (0..110_000).rev() {
        lowest[slot(&number.to_string())] = number;
    }
    (0..buckets).map(move |bucket| lowest[(2 * bucket + 1) * SLOTS / (2 * buckets)])
}

fn slot(text: &str) -> usize {
    redis_keyslot(text.as_bytes()).into()
}
