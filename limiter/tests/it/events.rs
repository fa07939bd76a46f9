use std::{fmt::Debug, time::Duration};

use chaos::Setup;
use limiter::{Event, Key, Limiter};
use tokio::time::sleep;

use crate::support::{HOUR, Instance, admitted, ana, passed};

fn violations(instance: &Instance) -> Vec<(String, u64)> {
    let events = instance.events("violation").into_iter();
    let violations = events.map(|event| match event {
        Event::Violation { subject, count, .. } => (subject, count),
        _ => unreachable!(),
    });
    violations.collect()
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_refusals_is_one_event_within_ten_seconds() {
    let instance = Instance::in_memory();
    let key = Key::hashed("ana@example.com", "a***@example.com");
    for _ in 0..400 {
        let _ = instance.calls.consume(&key).await;
    }
    sleep(Duration::from_secs(10)).await;
    assert_eq!(violations(&instance), [("a***@example.com".into(), 300)]);
}

#[tokio::test(start_paused = true)]
async fn a_flood_from_many_subjects_is_bounded_and_still_adds_up() {
    let instance = Instance::in_memory();
    for key in (0..1000).map(|n| Key::new(n.to_string())) {
        instance.calls.block(&key, HOUR).await.unwrap();
        let _ = instance.calls.consume(&key).await;
    }
    instance.limiter.flush_events();

    let violations = violations(&instance);
    assert_eq!(violations.len(), 201);
    assert!(violations.contains(&("(others)".into(), 800)));
}

#[tokio::test(start_paused = true)]
async fn degradation_is_reported_at_once_then_every_thirty_seconds() {
    let instance = Instance::new(Limiter::builder().max_local_keys(0));
    for _ in 0..45 {
        let _ = instance.calls.consume(&ana()).await;
        sleep(Duration::from_secs(1)).await;
    }
    sleep(HOUR).await;

    let events = instance.events("store_degraded").into_iter();
    let unmetered = events.map(|event| match event {
        Event::StoreDegraded { fallbacks, .. } => fallbacks[0].requests,
        _ => unreachable!(),
    });
    assert_eq!(unmetered.collect::<Vec<_>>(), [1, 30, 14]);
}

#[tokio::test]
async fn an_evicting_redis_gets_one_warning_even_if_it_forbids_config() {
    let setup = Setup::default()
        .config("maxmemory-policy allkeys-lru")
        .config(r#"rename-command CONFIG """#);
    let mut redis = setup.start().await.unwrap();
    let instance = Instance::on(&redis.url());
    instance.wait_for("store_evicts").await;

    redis.kill();
    instance.wait_for("store_down").await;
    redis.restart_empty().await.unwrap();
    instance.wait_for("store_up").await;

    assert_eq!(admitted(&instance.calls, &ana(), 105).await, 100);
    let warnings = instance.events("store_evicts");
    assert!(
        matches!(&warnings[..], [Event::StoreEvicts { policy, .. }] if policy == "allkeys-lru")
    );
}

/// `unwrap` and `{:?}` put these values into an application's log.
#[tokio::test]
async fn debug_output_has_no_other_key_and_no_password() {
    let redis = Setup::default().password("hunter2").start().await.unwrap();
    let instance = Instance::on(&redis.url().replace("//", "//:hunter2@"));
    instance.connected().await;
    let (links, somebody_else) = (&instance.links, Key::new("somebody-else"));
    assert_eq!(passed(links, &somebody_else, 11).await, 10, "memory has a count and a refusal");
    instance.fail(&somebody_else, 1).await;

    let claim = links.claim(&ana()).cost(10);
    let charge = claim.clone().spend().await.unwrap();
    let refusal = claim.clone().spend().await.unwrap_err();
    let attempt = instance.attempt(&ana()).await;
    let (limiter, logins) = (&instance.limiter, &instance.logins);
    let values: [&dyn Debug; 7] = [limiter, links, logins, &claim, &charge, &refusal, &attempt];
    for text in values.map(|value| format!("{value:?}")) {
        assert!(!text.contains("somebody-else") && !text.contains("hunter2"), "{text}");
    }
}
