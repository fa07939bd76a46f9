//! Reads what earlier releases stored in Redis. Nothing else knows these formats:
//!
//! | Format | Was used for | Value |
//! |---|---|---|
//! | `r1` | guards, and fixed windows under `LimitLocally` or `Share` | JSON |
//! | `w1` | the other fixed windows | a count; 2^32 + 1,000,000 × the time when a block began; or JSON |
//! | `g1` | smooth rates | the letter `b` and doubles, or JSON |
//! | `p1`, `f1` | periods, and work in flight | a length, rows of doubles, and then the locks as JSON |

use serde::Deserialize;

use crate::{
    Rate,
    rules::{Bucket, Hold, Id, LockSpan, Locks, Millis, Moment, Record, Window},
};

pub(super) const NAMES: [&str; 5] = ["r1", "w1", "g1", "p1", "f1"];

/// Every field that any old JSON value has.
#[derive(Default, Deserialize)]
#[serde(default)]
struct OldJson {
    tallies: Vec<OldTally>,
    holds: Vec<OldHold>,
    bucket: Option<OldBucket>,
    further_buckets: Vec<OldBucket>,
    #[serde(flatten)]
    locks: Locks,
}

#[derive(Deserialize)]
struct OldTally {
    began: Millis,
    count: u64,
    /// `None` stands for the policy's own rate.
    length: Option<Millis>,
}

#[derive(Deserialize)]
struct OldHold {
    id: u64,
    lapses: Millis,
}

/// Its times are in microseconds.
#[derive(Deserialize)]
struct OldBucket {
    began: f64,
    at: f64,
    level: f64,
    limit: f64,
    window: f64,
    /// Zero stands for the policy's own burst.
    #[serde(default)]
    burst: f64,
}

/// `expires` is when the old key does, and `rate` is the policy's own.
pub(super) fn decode(format: &str, value: &[u8], expires: Millis, rate: Rate) -> Option<Record> {
    let mut record = Record::default();
    let mut json = OldJson::default();
    match (format, value) {
        ("p1" | "f1", _) => {
            let (length, rest) = value.split_first_chunk()?;
            let (rows, locks) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            if !locks.is_empty() {
                json = serde_json::from_slice(locks).ok()?;
            }
            let numbers: Vec<_> = doubles(rows).into_iter().map(|number| number as u64).collect();
            if format == "f1" {
                let holds = numbers.as_chunks().0.iter();
                json.holds.extend(holds.map(|&[id, lapses]| OldHold { id, lapses }));
            } else {
                let periods = numbers.as_chunks().0.iter();
                let window = |&[_, ends, began, spent]: &[u64; 4]| Window {
                    began,
                    ends,
                    spent,
                    refunded: 0,
                };
                record.counts.windows.0.extend(periods.map(window));
            }
        }
        (_, [b'{', ..]) => json = serde_json::from_slice(value).ok()?,
        ("g1", [b'b', packed @ ..]) => {
            // The first bucket has the key's expiry where the others have their burst. Its own burst comes
            // next, unless it is from before bursts were stored.
            let mut numbers = doubles(packed);
            numbers.get(7)?;
            numbers.remove(7);
            numbers.resize(numbers.len().max(8), 0.0);
            let bucket = |&[began, at, level, _, _, limit, window, burst]: &[f64; 8]| OldBucket {
                began,
                at,
                level,
                limit,
                window,
                burst,
            };
            json.further_buckets.extend(numbers.as_chunks().0.iter().map(bucket));
        }
        ("w1", _) => {
            let number: u64 = str::from_utf8(value).ok()?.parse().ok()?;
            match number.checked_sub(1 << 32) {
                // Lua's doubles may have rounded the number down a little.
                Some(block) => {
                    let began = ((block + 500_000) / 1_000_000).max(1);
                    json.locks.spans.push(LockSpan { began, ends: expires, step: 0 });
                }
                None => {
                    let began = expires.saturating_sub(rate.window_millis());
                    json.tallies.push(OldTally {
                        began,
                        count: number,
                        length: Some(expires - began),
                    });
                }
            }
        }
        _ => return None,
    }

    for OldTally { began, count, length } in json.tallies {
        let period = rate.at(|| Moment::from_millis(began)).period().filter(|_| length.is_none());
        let ends =
            period.map_or(began + length.unwrap_or(rate.window_millis()), |period| period.ends);
        record.counts.windows.0.push(Window { began, ends, spent: count, refunded: 0 });
    }
    for old in json.bucket.into_iter().chain(json.further_buckets) {
        let at = Moment { micros: old.at as u64 };
        let mut bucket = Bucket {
            began: old.began as u64 / 1000,
            limit: old.limit as u32,
            window: old.window as u64,
            burst: if old.burst == 0.0 { rate.capacity() } else { old.burst as u32 },
            ..Bucket::empty(rate, at)
        };
        bucket.set_level(old.level, at);
        record.counts.buckets.0.push(bucket);
    }
    record.holds.0.extend(json.holds.iter().map(|old| Hold { id: Id(old.id), lapses: old.lapses }));
    record.locks = json.locks;
    Some(record)
}

fn doubles(bytes: &[u8]) -> Vec<f64> {
    bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect()
}
