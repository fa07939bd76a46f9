//! Each Lua script against its Rust rule, step by step, on a real Redis.

use std::sync::Arc;

use fastrand::Rng;

use super::{Random, START, Step, Walk, later};
use crate::{
    Limiter,
    algorithms::{Gcra, Lockout, Periods, Places, Window},
    redis::{Arguments, Keyspace, Router, Script, Swap},
    rules::{Moment, Record, Rules, Stored},
};

/// Runs Lua on a real Redis, at a time of the test's choosing.
struct TimeMachine {
    _redis: chaos::Redis,
    limiter: Limiter,
}

impl TimeMachine {
    async fn start() -> Self {
        let redis = chaos::Redis::start().await.unwrap();
        let limiter =
            Limiter::builder().redis(redis.url()).timeout(chaos::PATIENCE).start().unwrap();
        Self { _redis: redis, limiter }
    }

    async fn run(
        &self,
        lua: &str,
        rules: &Rules,
        id: &str,
        arguments: impl Arguments + Clone,
        now: Moment,
    ) -> Stored {
        let mut rules = serde_json::json!(rules);
        rules["micros"] = now.micros.into();
        let lua = format!("micros, now = rules.micros, math.floor(rules.micros / 1000)\n{lua}");
        let script = Script::new(&lua, &rules);
        let redis = self.limiter.shared.redis.clone().unwrap();
        let keyspace = Keyspace { redis, name: "t".into(), script };
        let router = Router::new(keyspace, Arc::new(|_, _, reply| Ok(reply.stored)));
        router.call(id, arguments).await.unwrap()
    }

    async fn read(&self, rules: &Rules, id: &str) -> Stored {
        let read = "return each_key('', function(key) return call('GET', key), expiry(key) end)";
        self.run(read, rules, id, (), START).await
    }

    async fn write(&self, rules: &Rules, id: &str, new: Stored) {
        self.run(Swap::SCRIPT, rules, id, Swap::Force { new }, Moment::default()).await;
    }
}

fn decode<A: Random>(stored: &Stored, rules: &Rules, now: Moment) -> Record<A> {
    let mut record = match stored.value.is_empty() {
        true => Record::default(),
        false => A::decode(stored, rules).unwrap(),
    };
    record.advance_to(rules, now);
    record
}

async fn the_script_stores_what_the_rule_computes<A: Random>(keeps_counts: bool) {
    let mut rng = Rng::with_seed(chaos::seed());
    let machine = TimeMachine::start().await;

    for id in (0..30).map(|n| n.to_string()) {
        let (rate, rules) = A::policy(&mut rng);
        let rules = Rules { keeps_counts, ..rules };
        let (mut here, mut elsewhere) = (Walk::<A>::new(rate), Walk::<A>::new(rate));
        let (mut stored, mut now, mut latest_need) = (Stored::default(), START, 0);
        for _ in 0..150 {
            now = match rng.u8(..40) {
                0 => Moment { micros: now.micros - rng.u64(..100_000) },
                _ => later(&mut rng, now),
            };
            let found = decode::<A>(&stored, &rules, now);
            here.record = found.clone();
            // Another instance goes its own way, and now and then writes its copy back.
            elsewhere.random_step(&mut rng, &rules, now);
            let step = here.random_step(&mut rng, &rules, now);
            let story = format!("{step:?} at {now:?} by {rules:?} on {stored:?}");

            match step {
                Step::Call(call) if rng.u8(..15) > 0 => {
                    let reply = machine.run(A::SCRIPT, &rules, &id, call, now).await;
                    assert_eq!(decode::<A>(&reply, &rules, now), found, "the reply to {story}");
                    stored = machine.read(&rules, &id).await;
                    here.record.advance_to(&rules, now);
                    assert_eq!(decode::<A>(&stored, &rules, now), here.record, "{story}");
                }
                _ => {
                    here.record.merge(&elsewhere.record, &rules, now);
                    machine.write(&rules, &id, A::encode(&here.record, &found, &rules, now)).await;
                    stored = machine.read(&rules, &id).await;
                    let written = decode::<A>(&stored, &rules, now);
                    // Only a bare number may leave something out.
                    assert!(written == here.record || !keeps_counts, "{written:?} after {story}");
                }
            }

            // The key must outlive its record, and must not stay for much longer than any needed to.
            let need = decode::<A>(&stored, &rules, now).expires(&rules);
            latest_need = latest_need.max(need + here.longest_window + 1);
            assert!(
                (need..=latest_need.max(now.millis() + 150)).contains(&stored.expires),
                "{story}"
            );
            assert_eq!(stored.expires == 0, stored.value.is_empty(), "no expiry after {story}");
        }
    }
}

#[tokio::test]
async fn a_fixed_window_as_json() {
    the_script_stores_what_the_rule_computes::<Window>(true).await;
}

#[tokio::test]
async fn a_fixed_window_as_a_number() {
    the_script_stores_what_the_rule_computes::<Window>(false).await;
}

#[tokio::test]
async fn a_smooth_rate() {
    the_script_stores_what_the_rule_computes::<Gcra>(true).await;
}

#[tokio::test]
async fn a_guard() {
    the_script_stores_what_the_rule_computes::<Lockout>(true).await;
}

#[tokio::test]
async fn periods() {
    the_script_stores_what_the_rule_computes::<Periods>(true).await;
}

#[tokio::test]
async fn places() {
    the_script_stores_what_the_rule_computes::<Places>(true).await;
}
