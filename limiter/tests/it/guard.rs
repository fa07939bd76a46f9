//! Guards in memory, on a fake clock.

use std::time::Duration;

use futures_util::future::join_all;
use limiter::Denial;
use tokio::time::{Instant, advance, sleep};

use crate::support::{HOUR, Instance, MINUTE, ana};

#[tokio::test(start_paused = true)]
async fn the_tenth_failure_starts_the_lock() {
    let instance = Instance::in_memory();
    instance.fail(&ana(), 8).await;

    let ninth = instance.attempt(&ana()).await.fail().await;
    assert_eq!((ninth.remaining(), ninth.next_lock()), (Some(1), 30 * MINUTE));
    assert!(ninth.lock().is_none());

    let lock = instance.attempt(&ana()).await.fail().await.lock().unwrap();
    assert_eq!((lock.retry_after(), lock.next_lock()), (30 * MINUTE, HOUR));
    assert!(lock.is_new() && !lock.is_block());
}

#[tokio::test(start_paused = true)]
async fn a_success_forgives_no_failure_but_the_end_of_the_window_does() {
    let instance = Instance::in_memory();
    instance.fail(&ana(), 9).await;
    instance.attempt(&ana()).await.release().await;
    assert_eq!(instance.logins.peek(&ana()).await.remaining(), Some(1));

    advance(15 * MINUTE).await;
    assert_eq!(instance.guesses(&ana()).await, 10);
}

#[tokio::test(start_paused = true)]
async fn retries_never_extend_a_lock_and_its_end_brings_all_ten_back() {
    let instance = Instance::in_memory();
    instance.fail(&ana(), 10).await;

    advance(29 * MINUTE).await;
    assert_eq!(instance.guesses(&ana()).await, 0);
    assert!(!instance.logins.add_failure(&ana()).await.lock().unwrap().is_new());
    assert_eq!(instance.locked_for(&ana()).await, Some(60));

    advance(MINUTE).await;
    assert_eq!(instance.guesses(&ana()).await, 10);
}

#[tokio::test(start_paused = true)]
async fn the_ladder_climbs_repeats_its_top_and_resets_a_day_after_the_last_lock() {
    let instance = Instance::in_memory();
    for minutes in [30, 60, 120, 240, 240] {
        instance.fail(&ana(), 10).await;
        assert_eq!(instance.locked_for(&ana()).await, Some(u64::from(minutes) * 60));
        advance(minutes * MINUTE).await;
    }
    advance(24 * HOUR - Duration::from_millis(1)).await;
    assert_eq!(instance.logins.peek(&ana()).await.next_lock(), 4 * HOUR);
    advance(Duration::from_millis(1)).await;
    assert_eq!(instance.logins.peek(&ana()).await.next_lock(), 30 * MINUTE);
}

#[tokio::test(start_paused = true)]
async fn a_crowd_with_right_answers_waits_its_turn() {
    let instance = Instance::in_memory();
    join_all((0..30).map(async |_| {
        let attempt = instance.attempt(&ana()).await;
        sleep(Duration::from_millis(100)).await;
        attempt.release().await;
    }))
    .await;
    assert_eq!(instance.logins.peek(&ana()).await.remaining(), Some(10));
}

#[tokio::test(start_paused = true)]
async fn unsettled_points_make_callers_busy_for_ten_seconds_and_lapse_after_thirty() {
    let instance = Instance::in_memory();
    for _ in 0..10 {
        drop(instance.attempt(&ana()).await);
    }
    let start = Instant::now();
    assert!(matches!(instance.logins.attempt(&ana()).await, Err(Denial::PointsHeld)));
    assert_eq!(start.elapsed().as_secs(), 10);

    advance(Duration::from_secs(20)).await;
    assert_eq!(instance.guesses(&ana()).await, 10);
}

#[tokio::test(start_paused = true)]
async fn an_unlock_clears_the_lock_and_the_ladder() {
    let instance = Instance::in_memory();
    instance.fail(&ana(), 10).await;
    instance.logins.unlock(&ana()).await.unwrap();

    assert_eq!(instance.guesses(&ana()).await, 10);
    assert_eq!(instance.locked_for(&ana()).await, Some(1800));
    assert_eq!(instance.events("unlocked").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_block_shortens_no_lock_and_climbs_no_step() {
    let instance = Instance::in_memory();
    instance.fail(&ana(), 10).await;
    instance.logins.block(&ana(), MINUTE).await.unwrap();
    assert_eq!(instance.locked_for(&ana()).await, Some(1800));

    instance.logins.block(&ana(), 24 * HOUR).await.unwrap();
    let lock = instance.logins.show(&ana()).await.unwrap().lock().unwrap();
    assert_eq!((lock.retry_after(), lock.next_lock()), (24 * HOUR, HOUR));
    assert!(lock.is_block());
}

#[tokio::test(start_paused = true)]
async fn beyond_256_waiting_for_one_key_callers_are_busy_at_once() {
    let instance = Instance::in_memory();
    let start = Instant::now();
    let outcomes = join_all((0..300).map(async |_| match instance.logins.attempt(&ana()).await {
        Ok(attempt) => {
            sleep(Duration::from_millis(10)).await;
            attempt.release().await;
            None
        }
        Err(Denial::TooManyWaiting) => Some(start.elapsed()),
        Err(other) => panic!("{other:?}"),
    }));
    let refused: Vec<_> = outcomes.await.into_iter().flatten().collect();
    assert_eq!(refused, [Duration::ZERO; 300 - 10 - 256]);
}
