//! Today's crate on stored periods and places.

use limiter::{Key, Outage, Rate};

use crate::support::{Instance, MINUTE, redis_at};

const FIXTURE: &str = include_str!("../fixtures/rows.txt");

const SET_FROM_HEX: &str = "
local bytes = ARGV[2]:gsub('..', function(hex) return string.char(tonumber(hex, 16)) end)
return redis.call('SET', KEYS[1], bytes, 'PXAT', ARGV[1])";

#[tokio::test]
async fn stored_periods_and_places_are_read_whole() {
    let redis = redis_at("2040-01-15T00:00:01Z").await;
    for line in FIXTURE.lines().filter(|line| !line.starts_with('#')) {
        let command: Vec<_> =
            ["EVAL", SET_FROM_HEX, "1"].into_iter().chain(line.split(' ')).collect();
        redis.expect_ok(&command).await.unwrap();
    }
    let instance = Instance::on(&redis.url());
    let month = instance.quota("month", "100/calendar month", Outage::Allow);
    let jobs = instance.quota("jobs", "3 in flight", Outage::Allow);
    let named_end: Rate = "100/until 2040-01-17T00:00:00Z".parse().unwrap();
    let claim_on = |key| {
        let key = Key::new(key);
        month.claim(&key).rate(named_end).and(month.claim(&key)).and(jobs.claim(&key))
    };
    let used_by = async |key| {
        let shown = claim_on(key).show().await.unwrap();
        shown.iter().map(|(_, decision)| decision.used().unwrap()).collect::<Vec<_>>()
    };

    let _charge = claim_on("spent").spend().await.unwrap();
    assert_eq!(used_by("spent").await, [8, 43, 3]);

    let refusal = claim_on("blocked").spend().await.unwrap_err();
    assert_eq!(refusal.policies().count(), 3);
    assert!(refusal.retry_after().unwrap() > 59 * MINUTE);
    assert_eq!(used_by("blocked").await, [7, 42, 2]);
}
