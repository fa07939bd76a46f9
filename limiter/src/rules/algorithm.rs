use std::fmt::Debug;

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use super::{Call, Locks, Op, Receipt, Rules, Terms, Verdict};
use crate::clock::{Millis, Moment};

/// A way of counting. The implementing type is the count of one key, and its fields are those of
/// the record's JSON.
///
/// Its Lua twin is a table named `count`, with `tidy`, `adopt`, `step`, `merge`, `began`,
/// `expires` and `encode`.
pub(crate) trait Algorithm:
    Clone + Debug + Default + Serialize + DeserializeOwned + Send + 'static
{
    /// Whether a call can lower the count. Merging then takes more care: see `Revision`.
    const REFUNDS: bool;

    /// How it is kept in Redis. `merged` says whether instances will write their counts back.
    fn format(merged: bool) -> Format;

    /// Whether calls at this rate are its to count.
    fn serves(terms: Terms) -> bool;

    /// Drops what has expired or was unlocked.
    fn tidy(&mut self, locks: &Locks, rules: &Rules, now: Moment);

    /// Moves the count to another rate. Returns whether an older copy could now outweigh it.
    fn adopt(&mut self, _rules: &Rules, _terms: Terms, _now: Moment) -> bool {
        false
    }

    /// Applies an operation that counts. Looks, blocks and unlocks do not come here.
    fn step(&mut self, locks: &mut Locks, rules: &Rules, call: Call, now: Moment) -> Verdict;

    fn usage(&self, locks: &Locks, call: Call, now: Moment) -> Usage;

    /// Keeps the higher of two counts. Never the sum, since they share a past.
    fn merge(&mut self, other: &Self, now: Moment);

    /// When its newest part began, so that an unlock can void all of it. Zero if it is empty.
    fn began(&self) -> Millis;

    /// When nothing of it matters any more. Zero if it is empty.
    fn expires(&self, rules: &Rules) -> Millis;

    /// Reads what its Lua answers to an allowed spend in place of JSON, if it has such a short cut.
    fn from_short_cut(_number: u64, _payload: &Payload, _rules: &Rules) -> Option<Self> {
        None
    }

    /// Tells this instance's copy that Redis has answered one of its calls.
    fn answered(&mut self, _rules: &Rules, _op: Op, _verdict: Verdict, _now: Moment) {}

    /// Tells this instance's copy that Redis may or may not have heard of a call.
    fn unanswered(&mut self, _rules: &Rules, _op: Op, _now: Moment) {}
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    /// The part of a Redis key that names the format. Its digit is the version.
    pub name: &'static str,
    /// Together these define `step(key, command)`.
    pub lua: &'static [&'static str],
}

impl Format {
    /// Goes before an algorithm's Lua.
    pub const LOCKS: &str = include_str!("locks.lua");
    /// Goes after it.
    pub const RECORD: &str = include_str!("record.lua");
    /// Goes last, to keep the record as JSON.
    pub const AS_JSON: &str = include_str!("as_json.lua");

    /// A format with a short cut puts the general rules between these two. They become
    /// `general_step`, and cost nothing in a call that does not need them.
    pub const BEGIN_GENERAL: &str = "local function define_general_step()";
    pub const END_GENERAL: &str = "end
local defined_step
local function general_step(key, command)
  defined_step = defined_step or define_general_step()
  return defined_step(key, command)
end";
}

/// The second of the two values that `step` returns. The general rules give a verdict and JSON.
#[derive(Debug)]
pub(crate) enum Payload {
    Number(u64),
    Bytes(Bytes),
}

/// What a count says about a call, locks apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    pub remaining: u32,
    /// When the call's cost fits: now, if it does.
    pub retry_at: Moment,
    /// When all points are back: now, if they are.
    pub resets_at: Moment,
    pub receipt: Receipt,
}
