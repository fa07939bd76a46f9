//! Places in Redis: the format `f1`. Each hold is a [row](rows) of its id and the time when it lapses.

use super::Places;
use crate::{
    algorithms::rows,
    rules::{Hold, HoldId, Moment, Record, Rules, Stored, Wire},
};

impl Wire for Places {
    const SCRIPT: &str = include_str!("decide.lua");

    fn format(_: &Rules) -> &'static str {
        "f1"
    }

    fn decode(stored: &Stored, _: &Rules) -> Option<Record<Self>> {
        let (rows, locks) = rows::decode(stored)?;
        let holds = rows.map(|[id, lapses]| Hold { id: HoldId(id), lapses });
        Some(Record::new(Self { holds: holds.collect() }, locks))
    }

    fn encode(record: &Record<Self>, _: &Record<Self>, rules: &Rules, _: Moment) -> Stored {
        let rows = record.count.holds.iter().map(|hold| [hold.id.0, hold.lapses]);
        rows::encode(rows, record.locks(), record.expires(rules))
    }
}
