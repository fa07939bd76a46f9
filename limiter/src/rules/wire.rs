//! What is sent to the Lua rules, and how their answers are read.

use serde::Serialize;

use super::{History, Hold, Op, Record, Verdict, Window};
use crate::{
    StoreError,
    redis::{Payload, Reply},
};

/// Defines `step` for a [`Window`].
pub(crate) const WINDOW_LUA: &str = include_str!("window.lua");

/// Defines `step` for a [`Record`].
pub(crate) const RECORD_LUA: &str =
    concat!(include_str!("history.lua"), include_str!("record.lua"));

/// What an instance sends along with every operation on a record.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Carried {
    /// Its own copy of the key's history.
    pub known: History,
    /// Reservations that Redis may still hold, but will never see settled.
    pub abandoned: Vec<Hold>,
}

/// A hit is by far the most common command, so it is sent as no command at all.
pub(crate) fn window_command(op: Op) -> Option<String> {
    (op != Op::Hit).then(|| json(&op))
}

pub(crate) fn record_command(op: Op, carried: &Carried) -> String {
    #[derive(Serialize)]
    struct Command<'a> {
        #[serde(flatten)]
        op: Op,
        #[serde(flatten)]
        carried: &'a Carried,
    }
    json(&Command { op, carried })
}

pub(crate) fn read_window(reply: &Reply) -> Result<Window, StoreError> {
    match reply.payload {
        Payload::Number(ends) => Ok(Window { hits: reply.number, ends }),
        Payload::Text(_) => Err(unreadable()),
    }
}

pub(crate) fn read_record(reply: &Reply) -> Result<(Verdict, Record), StoreError> {
    use Verdict::{Allowed, Busy, JustLocked, Refused};
    let verdicts = [Allowed, Refused, JustLocked, Busy];
    let (Some(verdict), Payload::Text(json)) =
        (verdicts.get(reply.number as usize), &reply.payload)
    else {
        return Err(unreadable());
    };
    Ok((*verdict, serde_json::from_str(json).map_err(|_| unreadable())?))
}

pub(crate) fn json(value: &impl Serialize) -> String {
    // Cannot fail for numbers and lists. If it did, the script would refuse that one key.
    serde_json::to_string(value).unwrap_or_default()
}

fn unreadable() -> StoreError {
    StoreError::BadKey("it holds something that this limiter did not write".into())
}
