//! Names, rates, ladders, modes and hosts, as people type them.

use std::time::Duration;

use crate::{ConfigError, Ladder, Outage, Rate, policy::check_name, redis::RedisUrl};

#[test]
fn a_name_must_suit_a_key_and_a_header() {
    for name in ["", "a:b", "a\"b", "é"] {
        assert!(check_name(name).is_err(), "{name}");
    }
}

#[test]
fn a_mode_parses_as_people_type_it() {
    assert_eq!(" Limit-Locally ".parse(), Ok(Outage::LimitLocally));
    assert_eq!("deny".parse::<Outage>(), Err(ConfigError::Outage));
}

#[test]
fn rates_parse_as_people_type_them() {
    let expected = Rate::new(10, Duration::from_secs(900));
    for text in ["10/15m", " 10 / 15M ", "10/15 min", "10/900s", "10 per 15 minutes"] {
        assert_eq!(text.parse(), expected, "{text}");
    }
    assert_eq!(expected.unwrap().to_string(), "10/15m");
    for text in ["50/1s burst 10", " 50 / 1S,  Burst  10 "] {
        assert_eq!(text.parse::<Rate>().unwrap().to_string(), "50/1s burst 10");
    }
}

#[test]
fn every_kind_of_rate_displays_as_text_that_parses_to_it() {
    for (typed, shown) in [
        ("1000/1month", "1000/1month"),
        ("100/min", "100/1m"),
        ("1000/day", "1000/1day"),
        ("100 Per Minute", "100/1m"),
        ("50/s burst 10", "50/1s burst 10"),
        ("5 per hour, burst 2", "5/1h burst 2"),
        (" 3  In Flight", "3 in flight"),
        ("Not  included ", "not included"),
        ("5 / until 2027-01-17t03:00:00z", "5/until 2027-01-17T03:00:00Z"),
        #[cfg(feature = "calendar")]
        ("10000 / Calendar  Month utc", "10000/calendar month"),
        #[cfg(feature = "calendar")]
        ("5 per calendar day Australia/Perth", "5/calendar day Australia/Perth"),
        #[cfg(feature = "calendar")]
        ("500/calendar day, america/sao paulo", "500/calendar day America/Sao_Paulo"),
    ] {
        let rate: Rate = typed.parse().unwrap();
        assert_eq!(rate.to_string(), shown);
        assert_eq!(shown.parse(), Ok(rate));
    }
    assert_eq!("1/1month".parse(), Rate::new(1, Duration::from_secs(2_630_016)));
}

#[test]
fn a_rate_with_another_limit_keeps_all_else() {
    let with_limit = |text: &str, limit| text.parse::<Rate>().unwrap().with_limit(limit);
    for rest in [
        "/1m",
        "/1s burst 3",
        "/until 2027-01-17T03:00:00Z",
        " in flight",
        #[cfg(feature = "calendar")]
        "/calendar month Asia/Tokyo",
    ] {
        assert_eq!(with_limit(&format!("10{rest}"), 15).unwrap().to_string(), format!("15{rest}"));
    }
    assert_eq!(with_limit("10/1m", 0), Err(ConfigError::Rate));
    assert_eq!(with_limit("not included", 5), Err(ConfigError::Rate));
    assert_eq!(with_limit("100/1y burst 100", 1), Err(ConfigError::Burst));
}

#[test]
fn a_bad_rate_gets_an_error_that_names_the_cause() {
    for (text, error) in [
        ("5000000000/30d", ConfigError::CountTooLarge),
        ("5/1s burst 5000000000", ConfigError::CountTooLarge),
        ("0/1m", ConfigError::Rate),
        ("0 in flight", ConfigError::Rate),
        ("0/until 2027-01-17T00:00:00Z", ConfigError::Rate),
        ("5/until the 17th", ConfigError::Time),
        ("3 in flight burst 5", ConfigError::BurstWithoutWindow),
        ("not included burst 5", ConfigError::BurstWithoutWindow),
        #[cfg(feature = "calendar")]
        ("0/calendar day", ConfigError::Rate),
        #[cfg(feature = "calendar")]
        ("5/calendar year", ConfigError::Calendar),
        #[cfg(feature = "calendar")]
        ("5/calendar day Sao_Paulo", ConfigError::Zone),
        #[cfg(feature = "calendar")]
        ("5/calendar day burst 2", ConfigError::BurstWithoutWindow),
    ] {
        assert_eq!(text.parse::<Rate>(), Err(error), "{text}");
    }
}

#[test]
fn nonsense_is_refused() {
    for text in
        ["", "10", "0/1m", "-1/1m", "10/0s", "10/soon", "1/99years", "10/", "10 per", "per min"]
    {
        assert!(text.parse::<Rate>().is_err(), "{text}");
    }
    for text in ["", "30m,", "1h,30m", "0s"] {
        assert!(text.parse::<Ladder>().is_err(), "{text}");
    }
    for text in ["5/1s burst", "5/1s burst 0", "burst 5", "1/1d burst 9999", "5/1s burst 1 burst 2"]
    {
        assert!(text.parse::<Rate>().is_err(), "{text}");
    }
}

#[test]
fn settings_pass_through_serde_as_their_text() {
    let json = r#"["50/1s burst 10","30m,1h 30m,1day","limit_locally"]"#;
    let settings: (Rate, Ladder, Outage) = serde_json::from_str(json).unwrap();
    assert_eq!(settings.1.steps()[1], Duration::from_secs(5400));
    assert_eq!(serde_json::to_string(&settings).unwrap(), json);

    let error = serde_json::from_str::<Rate>(r#""0/1m""#).unwrap_err();
    assert!(error.to_string().starts_with("expected a count above zero"), "{error}");
}

#[test]
fn a_node_can_be_written_like_the_main_host() {
    for (scheme, host, expected) in [
        ("cluster", "n1", "n1:6379"),
        ("sentinel", "n1", "n1:26379"),
        ("cluster", "n1:", "n1:6379"),
        ("cluster", "n1:7000/", "n1:7000"),
        ("cluster", "[2001:db8::1]", "[2001:db8::1]:6379"),
        ("sentinel", "[2001:db8::1]:7000", "[2001:db8::1]:7000"),
    ] {
        let service = if scheme == "sentinel" { "&sentinelServiceName=main" } else { "" };
        let url = format!("redis-{scheme}://{host}?node={host}{service}");
        let hosts = RedisUrl::parse(&url).unwrap().hosts;
        assert_eq!(hosts.iter().map(ToString::to_string).collect::<Vec<_>>(), [expected; 2]);
    }
}
