//! A smooth rate in Redis: the format `g1`.
//!
//! The script packs a record that is only buckets, because Lua is slow at turning numbers into text.
//! A packed value is the letter `b`, and then little-endian doubles:
//!
//! 1. the fields of the first [`Bucket`] up to `window`, and the key's expiry;
//! 2. the first bucket's `burst`;
//! 3. all eight fields of each further bucket.
//!
//! Older instances read and write only the first part. A record with locks is JSON, and so is
//! whatever a repair writes.

use serde::{Deserialize, Serialize};

use super::{Bucket, Gcra};
use crate::rules::{Locks, Moment, Record, Rules, Stored, Wire};

#[derive(Serialize, Deserialize)]
struct Json {
    #[serde(skip_serializing_if = "Option::is_none")]
    bucket: Option<Bucket>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    further_buckets: Vec<Bucket>,
    #[serde(flatten)]
    locks: Locks,
}

impl Wire for Gcra {
    const SCRIPT: &str = include_str!("decide.lua");

    fn format(_: &Rules) -> &'static str {
        "g1"
    }

    fn decode(stored: &Stored, _: &Rules) -> Option<Record<Self>> {
        let Some(packed) = stored.value.strip_prefix(b"b") else {
            let json: Json = serde_json::from_slice(&stored.value).ok()?;
            let buckets = json.bucket.into_iter().chain(json.further_buckets).collect();
            return Some(Record::new(Self { buckets }, json.locks));
        };
        let (doubles, _) = packed.as_chunks::<8>();
        let (first, rest) = doubles.split_first_chunk::<8>()?;
        let (burst, further) = rest.split_first().unwrap_or((&[0; 8], &[]));
        // With its burst in place of the key's expiry, the first bucket looks like the others.
        let mut first = *first;
        first[7] = *burst;
        let buckets = [&first].into_iter().chain(further.as_chunks().0).map(unpack).collect();
        Some(Record::new(Self { buckets }, Locks::default()))
    }

    fn encode(record: &Record<Self>, _: &Record<Self>, rules: &Rules, _: Moment) -> Stored {
        let mut buckets = record.count.buckets.iter().copied();
        let bucket = buckets.next();
        let json =
            Json { bucket, further_buckets: buckets.collect(), locks: record.locks().clone() };
        Stored::json(&json, record.expires(rules))
    }
}

fn unpack(fields: &[[u8; 8]; 8]) -> Bucket {
    let [began, at, level, drained, refunded, limit, window, burst] =
        fields.map(f64::from_le_bytes);
    Bucket {
        began: began as u64,
        at: at as u64,
        level,
        drained,
        refunded,
        limit: limit as u32,
        window: window as u64,
        burst: burst as u32,
    }
}
