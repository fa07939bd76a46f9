//! Periods in Redis: the format `p1`. Each tally is a [row](rows) of its period's beginning and end,
//! the time of its first spend, and its count.

use super::{Periods, Tally};
use crate::{
    algorithms::rows,
    rules::{Moment, Period, Record, Rules, Stored, Wire},
};

impl Wire for Periods {
    const SCRIPT: &str = include_str!("decide.lua");

    fn format(_: &Rules) -> &'static str {
        "p1"
    }

    fn decode(stored: &Stored, _: &Rules) -> Option<Record<Self>> {
        let (rows, locks) = rows::decode(stored)?;
        let tallies = rows.map(|[begins, ends, began, count]| Tally {
            period: Period { begins, ends },
            began,
            count: count as u32,
        });
        Some(Record::new(Self { tallies: tallies.collect() }, locks))
    }

    fn encode(record: &Record<Self>, _: &Record<Self>, rules: &Rules, _: Moment) -> Stored {
        let row =
            |&Tally { period, began, count }| [period.begins, period.ends, began, count.into()];
        rows::encode(record.count.tallies.iter().map(row), record.locks(), record.expires(rules))
    }
}
