//! The scripts against their Rust rules, step by step, on a real Redis.

use std::sync::Arc;

use fastrand::Rng;

use crate::{
    Limiter,
    redis::{
        Arguments, Keyspace, Router, Script,
        arguments::pack_rules,
        records::{DECIDE, SWAP, decode},
        script::Found,
    },
    rules::{Millis, Moment, Record, Rules, Swap},
    tests::{
        START,
        walk::{Usage, Walk, later},
    },
};

/// Runs Lua on one key of a real Redis, at a time of the test's choosing.
struct TimeMachine<'a> {
    limiter: &'a Limiter,
    rules: Rules,
    id: String,
}

/// What the key holds.
#[derive(Debug, Default)]
struct Stored {
    record: Record,
    expires: Millis,
    is_a_bare_count: bool,
}

impl TimeMachine<'_> {
    async fn run(&self, parts: &[&str], arguments: impl Arguments, now: Moment) -> Found {
        let set_the_clock = "
            redis_micros = unpack('<d', ARGV[1], #ARGV[1] - 7)
            redis_millis = math.floor(redis_micros / 1000)\n";
        let policy = [pack_rules(&self.rules), (now.micros as f64).to_le_bytes().into()].concat();
        let script = Script::new(&[&[set_the_clock], parts].concat(), policy);
        let redis = self.limiter.shared.redis.as_ref().unwrap().0.clone();
        let keyspace = Keyspace { redis, name: "t".into(), script };
        let router = Router::new(keyspace, Arc::new(|_, _, found| Ok(found)));
        router.call(&self.id, &arguments).await.unwrap()
    }

    fn decode(&self, found: Found) -> Record {
        decode(found, self.rules.window).unwrap().found
    }

    /// Redis's own clock is years behind, so this deletes the key if it has expired by `now`.
    async fn read(&self, now: Moment) -> Stored {
        let read = "return each_key(no_arguments, function(key)
            if expiry(key) >= 0 and expiry(key) <= redis_millis then call('DEL', key) end
            return call('GET', key), expiry(key)
        end)";
        let found = self.run(&[read], (), now).await;
        assert_eq!(found.value.is_null(), found.expires == 0, "a key has no expiry");
        let (expires, is_a_bare_count) = (found.expires, found.value.as_u64().is_some());
        Stored { record: self.decode(found), expires, is_a_bare_count }
    }
}

/// Returns how many of the steps left a bare count.
async fn the_scripts_store_what_the_rules_compute(usage: Usage) -> usize {
    let mut rng = Rng::with_seed(chaos::seed());
    let redis = chaos::Redis::start().await.unwrap();
    let limiter = Limiter::builder().redis(redis.url()).timeout(chaos::PATIENCE).start().unwrap();
    limiter.check().await.unwrap();
    let mut bare_counts = 0;

    for id in (0..20).map(|number| number.to_string()) {
        let mut here = Walk::new(usage, &mut rng);
        let (mut elsewhere, rules) = (here.clone(), here.rules.clone());
        let machine = TimeMachine { limiter: &limiter, rules: rules.clone(), id };
        let (mut now, mut latest_need, mut longest_window) = (START, 0, 0);
        for _ in 0..150 {
            now = match rng.u8(..40) {
                0 => Moment { micros: now.micros - rng.u64(..100_000) },
                _ => later(&mut rng, now),
            };
            let before = machine.read(now).await.record;
            here.record = before.clone();
            // Another process goes its own way, and now and then its copy is restored.
            elsewhere.step(&mut rng, now);
            let call = here.step(&mut rng, now).filter(|_| rng.u8(..25) > 0);
            let story = format!("{call:?} at {now:?} by {rules:?} on {before:?}");

            let reply = if let Some(call) = call {
                longest_window = longest_window.max(call.rate.window_millis());
                machine.run(DECIDE, call, now).await
            } else {
                let mut wanted = here.record.clone();
                wanted.merge_locks(&elsewhere.record.locks, &rules, now);
                wanted.restore_from(elsewhere.record.counts.clone(), now);
                // Sometimes the swap expects other locks than Redis has.
                let expected = if rng.u8(..5) == 0 { &elsewhere.record } else { &before };
                let swap = Swap::between(expected, &wanted, &rules, now);
                here.record = before.clone();
                if let Some(swap) = &swap {
                    here.record.swap(swap, now);
                    latest_need = latest_need.max(swap.expires);
                }
                machine.run(SWAP, swap, now).await
            };
            assert_eq!(machine.decode(reply), before, "the reply to {story}");

            let mut after = machine.read(now).await;
            after.record.advance_to(&rules, now);
            here.record.advance_to(&rules, now);
            let need = here.record.expires(&rules);
            if after.expires == 0 && need <= now.millis() {
                continue;
            }
            assert_eq!(after.record, here.record, "{story}");
            bare_counts += usize::from(after.is_a_bare_count);

            // The key must outlive its record, and must not stay for much longer than any needed to.
            latest_need = latest_need.max(need + longest_window);
            assert!((need..=latest_need).contains(&after.expires), "{after:?} after {story}");
        }
    }
    bare_counts
}

#[tokio::test]
async fn single_points_in_a_fixed_window() {
    let bare_counts = the_scripts_store_what_the_rules_compute(Usage::SinglePoints).await;
    assert!((500..3000).contains(&bare_counts), "{bare_counts} of 3,000");
}

#[tokio::test]
async fn fixed_windows() {
    the_scripts_store_what_the_rules_compute(Usage::Windows).await;
}

#[tokio::test]
async fn smooth_rates() {
    the_scripts_store_what_the_rules_compute(Usage::Smooth).await;
}

#[tokio::test]
async fn periods() {
    the_scripts_store_what_the_rules_compute(Usage::Periods).await;
}

#[tokio::test]
async fn work_in_flight() {
    the_scripts_store_what_the_rules_compute(Usage::InFlight).await;
}

#[tokio::test]
async fn a_guard() {
    the_scripts_store_what_the_rules_compute(Usage::ChangingGuard).await;
}

#[tokio::test]
async fn every_kind_of_rate_on_one_key() {
    the_scripts_store_what_the_rules_compute(Usage::Everything).await;
}
