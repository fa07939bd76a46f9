//! A guard in Redis: the format `r1`, which is a fixed window's JSON with `holds` added.

use serde::{Deserialize, Serialize};

use super::{Hold, Lockout};
use crate::{
    algorithms::window::{Window, wire::JsonTallies},
    clock::Moment,
    rules::{Locks, Record, Rules, Stored, Wire},
};

#[derive(Serialize, Deserialize)]
struct Json {
    #[serde(default, skip_serializing_if = "JsonTallies::is_empty")]
    tallies: JsonTallies,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    holds: Vec<Hold>,
    #[serde(flatten)]
    locks: Locks,
}

impl Wire for Lockout {
    const SCRIPT: &str = include_str!("decide.lua");

    fn format(_: &Rules) -> &'static str {
        "r1"
    }

    fn decode(stored: &Stored, rules: &Rules) -> Option<Record<Self>> {
        let Json { tallies, holds, locks } = serde_json::from_slice(&stored.value).ok()?;
        Some(Record::new(Self { failures: Window::from_json(&tallies, rules), holds }, locks))
    }

    fn encode(record: &Record<Self>, _: &Record<Self>, rules: &Rules, _: Moment) -> Stored {
        let json = Json {
            tallies: record.count.failures.to_json(rules),
            holds: record.count.holds.clone(),
            locks: record.locks().clone(),
        };
        Stored::json(&json, record.expires(rules))
    }
}
