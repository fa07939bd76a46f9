//! A fixed window in Redis.
//!
//! A policy that keeps counts in memory uses the format `r1`, which is always JSON. The others use
//! `w1`, which is a bare number whenever it can be, because `INCR` is the cheapest way to count:
//!
//! | Value | Means | The key expires |
//! |---|---|---|
//! | under 2^32 | the count of one window of the policy's length | when the window ends |
//! | 2^32 + 1,000,000 × a time | a block that began at that time | when the block ends |
//! | JSON, as in `r1` | anything else | when nothing of it matters |
//!
//! Older instances `INCR` a block's value on each call. Multiplying by a million keeps those
//! increments from changing the stored time.

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use super::{Tally, Window};
use crate::rules::{Algorithm, Hold, LockSpan, Locks, Millis, Moment, Record, Rules, Stored, Wire};

const BLOCK: u64 = 1 << 32;
const MILLION: u64 = 1_000_000;

/// The format `r1`. Only a guard has holds.
#[derive(Serialize, Deserialize)]
pub(crate) struct Json {
    #[serde(default, skip_serializing_if = "SmallVec::is_empty")]
    tallies: SmallVec<[JsonTally; 1]>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Hold>,
    #[serde(flatten)]
    pub locks: Locks,
}

#[derive(Serialize, Deserialize)]
struct JsonTally {
    began: Millis,
    count: u32,
    /// `None` stands for the policy's own window, so that it follows a change of the policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    length: Option<Millis>,
}

impl Json {
    pub fn new(window: &Window, holds: &[Hold], locks: &Locks, rules: &Rules) -> Self {
        let tallies = window.tallies.iter().map(|&Tally { began, count, length }| JsonTally {
            began,
            count,
            length: (length != rules.window).then_some(length),
        });
        Self { tallies: tallies.collect(), holds: holds.to_vec(), locks: locks.clone() }
    }

    pub fn window(&self, rules: &Rules) -> Window {
        let tallies = self.tallies.iter().map(|&JsonTally { began, count, length }| Tally {
            began,
            count,
            length: length.unwrap_or(rules.window),
        });
        Window { tallies: tallies.collect() }
    }
}

impl Wire for Window {
    const SCRIPT: &str = include_str!("decide.lua");

    fn format(rules: &Rules) -> &'static str {
        if rules.keeps_counts { "r1" } else { "w1" }
    }

    fn decode(stored: &Stored, rules: &Rules) -> Option<Record<Self>> {
        if stored.value.starts_with(b"{") || rules.keeps_counts {
            let json: Json = serde_json::from_slice(&stored.value).ok()?;
            return Some(Record::new(json.window(rules), json.locks));
        }
        let number: u64 = str::from_utf8(&stored.value).ok()?.parse().ok()?;
        Some(match u32::try_from(number) {
            Ok(count) => {
                let began = stored.expires.saturating_sub(rules.window);
                let tallies = smallvec![Tally { began, count, length: rules.window }];
                Record::new(Self { tallies }, Locks::default())
            }
            Err(_) => {
                // Lua's doubles may have rounded the number down a little.
                let began = ((number - BLOCK + MILLION / 2) / MILLION).max(1);
                let spans = vec![LockSpan { began, ends: stored.expires, step: 0 }];
                Record::new(Self::default(), Locks { spans, unlock: None })
            }
        })
    }

    fn encode(record: &Record<Self>, found: &Record<Self>, rules: &Rules, now: Moment) -> Stored {
        // A bare number has no room for an unlock. The unlock is needed only if Redis had a block, which
        // another process could write back, or if it is dated in the future.
        let locks = record.locks();
        let needs_its_unlock = locks
            .unlock
            .is_some_and(|unlock| !found.locks().is_empty() || unlock.at > now.millis());
        if !rules.keeps_counts
            && !needs_its_unlock
            && let Some(number) = as_number(record, rules)
        {
            return number;
        }
        let mut json = serde_json::json!(Json::new(&record.count, &[], locks, rules));
        if locks.unlock.is_some() {
            // Older instances keep an unlock in `w1` only if it has this mark.
            json["unlock"]["lifted"] = true.into();
        }
        Stored::json(&json, record.expires(rules))
    }
}

fn as_number(record: &Record<Window>, rules: &Rules) -> Option<Stored> {
    let (number, expires) = match (&record.count.tallies[..], &record.locks().spans[..]) {
        ([], []) => return Some(Stored::default()),
        ([tally], []) if tally.length == rules.window => (tally.count.into(), tally.ends()),
        // A count that ends before the block does can never matter again.
        (_, [block]) if block.step == 0 && block.ends >= record.count.expires() => {
            (block.began.checked_mul(MILLION)?.checked_add(BLOCK)?, block.ends)
        }
        _ => return None,
    };
    Some(Stored { value: number.to_string().into(), expires })
}
