//! A guard in Redis: the same JSON as a fixed window, with its holds.

use super::Lockout;
use crate::{
    algorithms::{Places, window::wire::Json},
    rules::{Moment, Record, Rules, Stored, Wire},
};

impl Wire for Lockout {
    const SCRIPT: &str = include_str!("decide.lua");

    fn format(_: &Rules) -> &'static str {
        "r1"
    }

    fn decode(stored: &Stored, rules: &Rules) -> Option<Record<Self>> {
        let json: Json = serde_json::from_slice(&stored.value).ok()?;
        let failures = json.window(rules);
        Some(Record::new(Self { failures, attempts: Places { holds: json.holds } }, json.locks))
    }

    fn encode(record: &Record<Self>, _: &Record<Self>, rules: &Rules, _: Moment) -> Stored {
        let Self { failures, attempts: Places { holds } } = &record.count;
        Stored::json(&Json::new(failures, holds, record.locks(), rules), record.expires(rules))
    }
}
