//! A memory that has no room for another key.

use chaos::{PATIENCE, Redis};
use limiter::{Event, Key, Limiter, StoreError};
use tokio::time::advance;

use crate::support::{HOUR, Instance, MINUTE, MODES, ana, left, passed};

fn with_room_for(keys: usize) -> Instance {
    Instance::new(Limiter::builder().max_local_keys(keys))
}

fn many(group: &str, count: usize) -> impl Iterator<Item = Key> {
    (0..count).map(move |number| Key::new(format!("{group}-{number}")))
}

/// How many counts the instance has reported as dropped.
fn dropped(instance: &Instance) -> u64 {
    instance.limiter.flush_events();
    let counts = instance.events("store_degraded").into_iter().map(|event| match event {
        Event::StoreDegraded { cause: StoreError::MemoryFull, fallbacks, .. } => {
            fallbacks.iter().map(|fallbacks| fallbacks.requests).sum::<u64>()
        }
        other => panic!("{other:?}"),
    });
    counts.sum()
}

#[tokio::test(start_paused = true)]
async fn in_every_mode_it_drops_its_smallest_counts_and_says_so() {
    for rate in ["100/1h", "1/1h burst 100"] {
        for outage in MODES {
            let instance = with_room_for(800);
            let quota = instance.quota("full", rate, outage);
            let (spent, blocked) = (Key::new("spent"), Key::new("blocked"));
            assert_eq!(passed(&quota, &spent, 2).await, 2);
            quota.block(&blocked, HOUR).await.unwrap();
            for newcomer in many("flood", 2000) {
                assert_eq!(quota.consume(&newcomer).await.remaining(), Some(99));
            }

            assert_eq!(passed(&quota, &ana(), 200).await, 100);
            assert_eq!(passed(&quota, &spent, 200).await, 98);
            assert_eq!(passed(&quota, &blocked, 1).await, 0);
            assert_eq!(dropped(&instance), 1300, "an eighth of 800 at a time, until 2,002 fit");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_count_is_dropped_only_if_seven_in_eight_keys_have_as_much() {
    for (as_high, is_kept) in [(69, true), (79, false)] {
        let instance = with_room_for(80);
        instance.fail(&ana(), 8).await;
        for key in many("high", as_high) {
            instance.fail(&key, 9).await;
        }
        for key in many("low", 500) {
            instance.fail(&key, 1).await;
        }
        assert_eq!(instance.guesses(&ana()).await, if is_kept { 2 } else { 10 });
    }
}

#[tokio::test]
async fn in_an_outage_nobody_pays_for_the_guesses_of_others_and_every_lock_is_kept() {
    let mut redis = Redis::start().await.unwrap();
    let builder = Limiter::builder().redis(redis.url()).timeout(PATIENCE);
    let instance = Instance::new(builder.max_local_keys(20));
    redis.kill();
    instance.wait_for("store_down").await;

    for (bot, guesser) in many("bot", 100).zip(many("guesser", 100)) {
        instance.fail(&bot, 1).await;
        assert_eq!(instance.guesses(&guesser).await, 10);
        assert!(instance.limiter.export("logins", &guesser).is_some());
    }
    assert_eq!(instance.logins.peek(&ana()).await.remaining(), Some(10));
    instance.attempt(&ana()).await.release().await;

    redis.restart_empty().await.unwrap();
    instance.wait_for("store_up").await;
    let elsewhere = Instance::on(&redis.url());
    for guesser in many("guesser", 100) {
        assert_eq!(elsewhere.guesses(&guesser).await, 0);
    }
}

#[tokio::test]
async fn a_key_that_only_peeks_gets_no_count_of_another() {
    let mut redis = Redis::start().await.unwrap();
    let builder = Limiter::builder().redis(redis.url()).timeout(PATIENCE);
    let instance = Instance::new(builder.max_local_keys(1));
    let brief = instance.links.claim(&Key::new("brief")).rate("1/300ms".parse().unwrap());
    redis.kill();
    instance.wait_for("store_down").await;

    brief.spend().await.unwrap();
    assert_eq!(passed(&instance.links, &Key::new("spender"), 10).await, 10);
    assert_eq!(instance.links.peek(&ana()).await.used(), Some(0));

    redis.restart_empty().await.unwrap();
    instance.wait_for("store_up").await;
    let links = Instance::on(&redis.url()).links;
    assert_eq!((left(&links, &ana()).await, left(&links, &Key::new("spender")).await), (10, 0));
}

#[tokio::test(start_paused = true)]
async fn locks_take_no_room_from_counts_whether_they_run_or_have_ended() {
    for wait in [MINUTE, HOUR] {
        let instance = with_room_for(10);
        for key in many("locked", 50) {
            instance.fail(&key, 10).await;
        }
        advance(wait).await;

        for key in many("failing", 10) {
            instance.fail(&key, 4).await;
        }
        for key in many("failing", 10) {
            assert_eq!(instance.logins.peek(&key).await.remaining(), Some(6));
        }
        assert_eq!(dropped(&instance), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn locks_that_have_ended_make_room_and_running_ones_never_do() {
    let instance = with_room_for(1);
    for key in many("ended", 10) {
        instance.fail(&key, 10).await;
    }
    advance(HOUR).await;

    for key in many("running", 10) {
        instance.logins.block(&key, HOUR).await.unwrap();
    }
    assert_eq!(instance.logins.block(&ana(), HOUR).await, Err(StoreError::MemoryFull));
    assert_eq!(instance.guesses(&ana()).await, 10);

    for key in many("late", 100) {
        instance.attempt(&key).await.fail().await;
    }
    for key in many("running", 10).chain([ana()]) {
        assert_eq!(instance.guesses(&key).await, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn counts_that_have_expired_make_room_unreported() {
    let instance = with_room_for(10);
    for group in ["early", "late"] {
        for key in many(group, 10) {
            assert_eq!(passed(&instance.links, &key, 1).await, 1);
        }
        advance(HOUR).await;
    }
    assert_eq!(dropped(&instance), 0);
}
