//! Tests that need both a real Redis, or much randomness, and the crate's insides.

mod clocks;
mod lua;
mod merge;

use fastrand::Rng;

use crate::{
    clock::Millis,
    rules::{HoldId, Op, Record, Rules},
};

/// In the year 2096, so that Redis itself expires nothing.
const START: Millis = 4_000_000_000_000;

/// Small numbers, so that random steps often land exactly on a boundary.
fn random_rules(rng: &mut Rng, guard: bool) -> Rules {
    let steps = if guard { rng.u64(1..=3) } else { 0 };
    Rules {
        limit: rng.u32(1..=5),
        window: rng.u64(5..=40),
        ladder: (1..=steps).map(|step| step * 10).collect(),
        hold_for: 15,
        remember_locks_for: 60,
    }
}

fn random_pause(rng: &mut Rng) -> Millis {
    match rng.u8(..20) {
        0 => rng.u64(..150),
        1..8 => 0,
        _ => rng.u64(1..=5),
    }
}

fn random_op(rng: &mut Rng, rules: &Rules, record: &Record) -> Op {
    let held = rng.choice(&record.holds).map(|hold| hold.id);
    let held = held.unwrap_or_else(HoldId::random);
    match rng.u8(..30) {
        0 => Op::Unlock,
        1 => Op::Block(rng.u64(1..50)),
        2..5 => Op::Look,
        _ if rules.ladder.is_empty() => Op::Hit,
        5..14 => Op::Reserve(HoldId::random()),
        14..17 => Op::Release(held),
        _ => Op::Fail(held),
    }
}
