//! When a limiter calls itself degraded.

use std::time::Duration;

use tokio::time::Instant;

use crate::report::FallbackRate;

/// Takes a sample for each letter, four a second, and returns `!` for those after which it is degraded.
/// A digit stands for so many fallbacks in 20 decisions, `x` for a lone fallback, and `.` for no decision.
fn verdicts(traffic: &str) -> String {
    let (rate, start) = (FallbackRate::default(), Instant::now());
    let verdicts = (0..).zip(traffic.chars()).map(|(tick, letter)| {
        match letter.to_digit(10) {
            Some(fallbacks) => (0..20).for_each(|n| rate.count(n < fallbacks)),
            None if letter == 'x' => rate.count(true),
            None => {}
        }
        rate.sample(start + Duration::from_millis(250) * tick);
        if rate.is_degraded() { '!' } else { '-' }
    });
    verdicts.collect()
}

#[test]
fn a_tenth_for_three_seconds_is_degraded_until_it_stops() {
    assert_eq!(verdicts("2222222222222200"), "------------!!--");
    assert_eq!(verdicts("00002222222222222"), "----------------!");
    assert_eq!(verdicts("9999999999999000000000000"), "------------!!!!!!!!!!---");
    assert_eq!(verdicts("9999999999999............"), "------------!!!!!!!!!!!!-");
    assert_eq!(verdicts("x.......x.......x."), "----------------!!");
}

#[test]
fn a_smaller_share_or_a_shorter_time_is_not() {
    for traffic in ["1111111111111111", "999999999999000000000000", "x.............x..."] {
        assert!(!verdicts(traffic).contains('!'), "{traffic}");
    }
}
