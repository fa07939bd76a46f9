//! Each Lua rule against its Rust twin, step by step, on a real Redis.

use fastrand::Rng;

use super::{Random, START, Walk, later};
use crate::{
    algorithms::{gcra::Gcra, lockout::Lockout, window::Window},
    clock::{Millis, Moment},
    memory::wire,
    redis::TimeMachine,
    rules::{Algorithm, Op, Record},
};

async fn time_machine() -> (chaos::Redis, TimeMachine) {
    let redis = chaos::Redis::start().await.unwrap();
    let machine = TimeMachine::connect(&redis.url()).await;
    (redis, machine)
}

/// The key must expire when its state stops mattering, or at most `slack` later.
#[track_caller]
fn assert_expiry(in_redis: i64, expected: Millis, slack: Millis, now: Moment) {
    assert_ne!(in_redis, -1, "the key has no expiry");
    let in_redis = Millis::try_from(in_redis).unwrap_or(0);
    let (in_redis, expected) = (in_redis.max(now.millis()), expected.max(now.millis()));
    assert!((expected..=expected + slack).contains(&in_redis), "{in_redis}, not {expected}");
}

/// `abandon` lets the other instance's copy give up on something that Redis holds.
async fn twins_agree<A: Random>(abandon: fn(&A, &mut Rng) -> Option<Op>) {
    let (mut rng, (_redis, machine)) = (Rng::with_seed(chaos::seed()), time_machine().await);
    let lua = A::format(true).lua.join("\n");

    for key in (0..40).map(|n| n.to_string()) {
        let rules = A::rules(&mut rng);
        let (mut here, mut elsewhere, mut now) = (Walk::<A>::default(), Walk::default(), START);
        for _ in 0..150 {
            now = later(&mut rng, now);
            let call = here.random_call(&mut rng, &rules);

            // Another instance goes its own way, and now and then sends its copy along.
            elsewhere.random_step(&mut rng, &rules, now);
            if let Some(op) = abandon(&here.record.count, &mut rng) {
                A::unanswered(&mut elsewhere.record.count, &rules, op, now);
            }
            let known = (rng.u8(..6) == 0).then_some(&elsewhere.record);
            let diverged = A::REFUNDS && known.is_some() && rng.bool();
            let command = wire::command(&rules, call, known, diverged);

            if let Some(known) = known {
                let sent = serde_json::from_str(&wire::json(known)).unwrap();
                here.record.take_in(sent, diverged, &rules, now);
            }
            let verdict = here.step(&rules, call, now);
            let (reply, expiry) =
                machine.step((&lua, wire::json(&rules)), &key, command, now).await;

            let expected = Ok((verdict, here.record.clone()));
            assert_eq!(wire::read(&rules, &reply), expected, "{call:?} at {now:?} by {rules:?}");
            let slack = rules.terms.burst.map_or(0, |_| rules.terms.window);
            assert_expiry(expiry, here.record.expires(&rules), slack, now);
        }
    }
}

#[tokio::test]
async fn the_lua_window_follows_the_rust_one_merges_included() {
    twins_agree::<Window>(|_, _| None).await;
}

#[tokio::test]
async fn the_lua_gcra_follows_the_rust_one_merges_included() {
    twins_agree::<Gcra>(|_, _| None).await;
}

#[tokio::test]
async fn the_lua_lockout_follows_the_rust_one_merges_included() {
    twins_agree::<Lockout>(|count, rng| {
        let hold = rng.choice(&count.holds).filter(|_| rng.u8(..8) == 0)?;
        Some(Op::Release(hold.id))
    })
    .await;
}

/// The plain form stores less than the record, so only the answers can be compared.
#[tokio::test]
async fn a_plain_window_answers_as_the_rust_one_does() {
    let (mut rng, (_redis, machine)) = (Rng::with_seed(chaos::seed()), time_machine().await);
    let lua = Window::format(false).lua.join("\n");

    for key in (0..40).map(|n| n.to_string()) {
        let rules = Window::rules(&mut rng);
        let (mut here, mut now) = (Walk::<Window>::default(), START);
        for _ in 0..150 {
            now = later(&mut rng, now);
            let call = here.random_call(&mut rng, &rules);

            // It keeps no count under a block that outlasts it, which an overrun would show.
            if here.record.locks.running(now.millis()).is_some() && matches!(call.op, Op::Owe(_)) {
                continue;
            }

            // As an instance does, it carries the locks that it knows, and no count.
            let mut known = Record::<Window>::default();
            known.locks.merge(&here.record.locks, &rules, now.millis());
            let known = Some(&known).filter(|known| !known.locks.is_empty());
            let command = wire::command(&rules, call, known, false);

            let verdict = here.step(&rules, call, now);
            let (reply, expiry) =
                machine.step((&lua, wire::json(&rules)), &key, command, now).await;

            let (their_verdict, theirs) = wire::read::<Window>(&rules, &reply).unwrap();
            let [expected, got] =
                [(&here.record, verdict), (&theirs, their_verdict)].map(|(record, verdict)| {
                    let read = record.read(&rules, call, verdict, now);
                    let block = record.locks.running(now.millis()).map(|block| block.ends);
                    (read.verdict, read.remaining, block.ok_or((read.retry_at, read.resets_at)))
                });
            assert_eq!(
                got, expected,
                "{call:?} at {now:?} by {rules:?}: {theirs:?}, {:?}",
                here.record
            );
            assert!(expiry != -1 && expiry <= here.record.expires(&rules).max(now.millis()) as i64);
        }
    }
}
