//! Keys that the program marks as exempt or blocked.

use axum::{http::HeaderMap, response::IntoResponse};
use limiter::{Denial, Outage, Source, http::write_headers};

use crate::support::{HOUR, Instance, MINUTE, MODES, ana, left, passed};

#[tokio::test(start_paused = true)]
async fn an_exempt_key_passes_uncounted_through_a_spent_limit_and_a_lock() {
    let (instance, exempt) = (Instance::in_memory(), ana().exempt());
    assert_eq!(passed(&instance.links, &exempt, 30).await, 30);
    instance.fail(&exempt, 30).await;
    assert_eq!(passed(&instance.links, &ana(), 30).await, 10);
    assert_eq!(instance.guesses(&ana()).await, 10);

    instance.attempt(&exempt).await.release().await;
    let claim = instance.links.claim(&exempt).cost(50).and(instance.calls.claim(&exempt).cost(5));
    let mut headers = HeaderMap::new();
    write_headers(claim.spend().await.unwrap().settle(60).await, &mut headers);
    assert_eq!((headers.len(), left(&instance.calls, &ana()).await), (0, 100));
}

#[tokio::test(start_paused = true)]
async fn a_keys_own_block_outranks_an_exemption_and_a_shorter_mark() {
    let calls = Instance::in_memory().calls;
    calls.block(&ana(), HOUR).await.unwrap();
    for key in [ana().exempt(), ana().blocked_for(MINUTE)] {
        assert_eq!(calls.consume(&key).await.retry_after(), Some(HOUR));
    }
    tokio::time::advance(HOUR).await;
    assert_eq!(calls.consume(&ana().exempt()).await.source(), Source::Exempt);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_marked_as_blocked_is_refused_and_reported_and_spends_nothing() {
    let (instance, blocked) = (Instance::in_memory(), ana().blocked_for(HOUR));
    let claim = instance.links.claim(&ana()).and(instance.calls.claim(&blocked));
    let refusal = claim.spend().await.unwrap_err();
    assert_eq!(refusal.to_string(), "You are blocked from calls. Try again in 3600 s.");
    assert_eq!(
        refusal.into_response().headers()["ratelimit"].to_str().unwrap().matches("r=0;").count(),
        1
    );

    let Err(Denial::Locked(lock)) = instance.logins.attempt(&blocked).await else { panic!() };
    assert_eq!((lock.is_block(), lock.retry_after()), (true, HOUR));
    instance.logins.add_failure(&blocked).await;

    instance.limiter.flush_events();
    assert_eq!((instance.events("violation").len(), instance.events("locked").len()), (2, 0));
    assert_eq!(
        (left(&instance.links, &ana()).await, left(&instance.calls, &ana()).await),
        (10, 100)
    );
    assert_eq!(instance.guesses(&ana()).await, 10);
}

#[tokio::test]
async fn marks_hold_in_every_outage_mode_and_raise_no_alert() {
    let instance = Instance::on("redis://127.0.0.1:0");
    for outage in MODES {
        let quota = instance.quota(&outage.to_string(), "2/1h", outage);
        assert_eq!(passed(&quota, &ana().exempt(), 5).await, 5, "{outage}");
        assert_eq!(passed(&quota, &ana().blocked_for(HOUR), 5).await, 0, "{outage}");
    }
    instance.guard("strict", Outage::Refuse).attempt(&ana().exempt()).await.unwrap().fail().await;
    instance.limiter.flush_events();
    assert!(instance.events("store_degraded").is_empty());
}
