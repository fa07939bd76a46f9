//! What is sent to the Lua rules, and how their answers are read.

use serde::Serialize;

use crate::{
    StoreError,
    redis::Reply,
    rules::{Algorithm, Call, Op, Payload, Record, Rules, Terms, Verdict},
};

/// `None` for the most common command by far: one point at the policy's rate, with nothing known.
pub(crate) fn command<A: Algorithm>(
    rules: &Rules,
    Call { op, terms }: Call,
    known: Option<&Record<A>>,
    diverged: bool,
) -> Option<String> {
    #[derive(Serialize)]
    struct Command<'a, A> {
        #[serde(flatten)]
        op: Op,
        #[serde(skip_serializing_if = "Option::is_none")]
        terms: Option<Terms>,
        #[serde(skip_serializing_if = "Option::is_none")]
        known: Option<&'a Record<A>>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        diverged: bool,
    }
    let terms = Some(terms).filter(|terms| *terms != rules.terms);
    let is_plain = op == Op::Spend(1) && terms.is_none() && known.is_none();
    (!is_plain).then(|| json(&Command { op, terms, known, diverged }))
}

pub(crate) fn read<A: Algorithm>(
    rules: &Rules,
    reply: &Reply,
) -> Result<(Verdict, Record<A>), StoreError> {
    use Verdict::{Allowed, Busy, JustLocked, Refused};
    let read = match &reply.payload {
        Payload::Bytes(json) if json.starts_with(b"{") => {
            let verdict = [Allowed, Refused, JustLocked, Busy].get(reply.number as usize).copied();
            verdict.zip(serde_json::from_slice(json).ok())
        }
        other => {
            A::from_short_cut(reply.number, other, rules).map(|count| (Allowed, Record::of(count)))
        }
    };
    read.ok_or_else(|| {
        StoreError::BadKey("it holds something that this limiter did not write".into())
    })
}

pub(crate) fn json(value: &impl Serialize) -> String {
    // Cannot fail for numbers and lists. If it did, the script would refuse that one key.
    serde_json::to_string(value).unwrap_or_default()
}
