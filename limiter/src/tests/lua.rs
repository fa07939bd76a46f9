use fastrand::Rng;

use super::{START, random_op, random_pause, random_rules};
use crate::{
    clock::Millis,
    redis::TimeMachine,
    rules::{
        Record, Window,
        wire::{self, Carried},
    },
};

/// The key must expire exactly when its state stops mattering, and never live for ever.
#[track_caller]
fn assert_expiry(in_redis: i64, expected: Millis, now: Millis) {
    assert_ne!(in_redis, -1, "the key has no expiry");
    let in_redis = Millis::try_from(in_redis).unwrap_or(0);
    assert_eq!(in_redis.max(now), expected.max(now));
}

#[tokio::test]
async fn the_lua_window_follows_the_rust_one() {
    let mut rng = Rng::with_seed(chaos::seed());
    let redis = chaos::Redis::start().await.unwrap();
    let machine = TimeMachine::connect(&redis.url()).await;

    for key in (0..20).map(|n| n.to_string()) {
        let rules = random_rules(&mut rng, false);
        let (mut window, mut now) = (Window::default(), START);
        for _ in 0..100 {
            now += random_pause(&mut rng);
            let op = random_op(&mut rng, &rules, &Record::default());

            window.step(&rules, op, now);
            let script = (wire::WINDOW_LUA, wire::json(&rules));
            let (reply, expiry) = machine.step(script, &key, wire::window_command(op), now).await;

            assert_eq!(wire::read_window(&reply), Ok(window), "{op:?} at {now}");
            assert_expiry(expiry, window.ends, now);
        }
    }
}

#[tokio::test]
async fn the_lua_record_follows_the_rust_one_merges_included() {
    let mut rng = Rng::with_seed(chaos::seed());
    let redis = chaos::Redis::start().await.unwrap();
    let machine = TimeMachine::connect(&redis.url()).await;

    for n in 0..40 {
        let rules = random_rules(&mut rng, n % 4 != 0);
        let (mut record, mut elsewhere) = (Record::default(), Record::default());
        let mut now = START;
        for _ in 0..150 {
            now += random_pause(&mut rng);
            let op = random_op(&mut rng, &rules, &record);

            // Another instance goes its own way, and now and then sends its copy along.
            elsewhere.step(&rules, random_op(&mut rng, &rules, &elsewhere), now);
            let mut carried = Carried::default();
            if rng.u8(..6) == 0 {
                carried.known = elsewhere.history.clone();
                carried.abandoned.extend(rng.choice(&record.holds));
            }

            record.history.merge(&carried.known, &rules, now);
            carried.abandoned.iter().for_each(|hold| record.release(hold.id));
            let verdict = record.step(&rules, op, now);
            let script = (wire::RECORD_LUA, wire::json(&rules));
            let command = Some(wire::record_command(op, &carried));
            let (reply, expiry) = machine.step(script, &n.to_string(), command, now).await;

            let expected = Ok((verdict, record.clone()));
            assert_eq!(wire::read_record(&reply), expected, "{op:?} at {now}");
            assert_expiry(expiry, record.expires(&rules), now);
        }
    }
}
