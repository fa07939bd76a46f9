//! Figures as pages, mail and commands say them.

use std::time::Duration;

/// A wait, rounded up so that whoever waits that long is not refused again.
pub fn spoken(wait: Duration) -> String {
    let seconds = wait.as_millis().div_ceil(1000) as u64;
    let minutes = seconds.div_ceil(60);
    match (minutes / 60, minutes % 60) {
        _ if seconds < 60 => counted(seconds, "second"),
        (0, minutes) => counted(minutes, "minute"),
        (hours, _) if hours >= 48 => counted(minutes.div_ceil(24 * 60), "day"),
        (hours, 0) => counted(hours, "hour"),
        (hours, minutes) => format!("{} {}", counted(hours, "hour"), counted(minutes, "minute")),
    }
}

/// As in `10 per 15 minutes` and `50 per second, up to 10 at once`.
pub fn rate(limit: u32, window: Duration, burst: Option<u32>) -> String {
    let window = spoken(window);
    let unit = window.strip_prefix("1 ").filter(|unit| !unit.contains(' '));
    let burst = burst.map_or(String::new(), |burst| format!(", up to {burst} at once"));
    format!("{limit} per {}{burst}", unit.unwrap_or(&window))
}

/// As in `29:59` and `1:00:00`.
pub fn clock(seconds: u64) -> String {
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, minutes, seconds) => format!("{minutes}:{seconds:02}"),
        (hours, minutes, seconds) => format!("{hours}:{minutes:02}:{seconds:02}"),
    }
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_round_up() {
        for (millis, words) in [
            (200, "1 second"),
            (59_000, "59 seconds"),
            (61_000, "2 minutes"),
            (1_799_000, "30 minutes"),
            (3_599_000, "1 hour"),
            (3_660_000, "1 hour 1 minute"),
            (172_860_000, "3 days"),
        ] {
            assert_eq!(spoken(Duration::from_millis(millis)), words);
        }
    }

    #[test]
    fn a_rate_drops_a_lone_one() {
        assert_eq!(rate(5, Duration::from_secs(3600), None), "5 per hour");
        assert_eq!(rate(5, Duration::from_secs(1), Some(9)), "5 per second, up to 9 at once");
        assert_eq!(rate(5, Duration::from_secs(5400), None), "5 per 1 hour 30 minutes");
    }
}
