//! Redis URLs, as people type them.

use chaos::Setup;
use limiter::Limiter;

use crate::support::Instance;

fn problem(url: &str) -> Option<String> {
    Some(Limiter::builder().redis(url).start().err()?.to_string())
}

#[tokio::test]
async fn a_bad_url_is_refused_with_its_cause_and_without_its_password() {
    let sentinel = "redis-sentinel://localhost:0?sentinelServiceName=main";
    for (url, cause) in [
        ("wren", "must start with redis://"),
        ("http://:wren@localhost", "must start with redis://"),
        ("redis://:wren@localhost:port", "invalid port number"),
        ("redis://:wren@localhost:0/first", "number of a database"),
        ("redis-sentinel://:wren@localhost:0", "sentinelServiceName"),
        ("redis-cluster://:wren@localhost:0?node=localhost:port", "`node`"),
        ("redis-cluster://:wren@localhost:0?node=redis://localhost:0", "`node`"),
        ("redis://ana:wren#48@localhost:0", "# as %23"),
        ("redis://ana:wren/48@localhost:0", "/ as %2F"),
        ("redis://:wren?a=b@localhost:0", "? as %3F"),
        // These would parse, with a part of the login as their host.
        ("redis://localhost:0#wren@localhost:0", "percent-encoded"),
        ("redis://ana:p@localhost:0?wren@localhost:0", "percent-encoded"),
        (&format!("{sentinel}&sentinelPassword=wren#48"), "percent-encoded"),
        (&format!("{sentinel}&sentinelPassword=48&wren"), "percent-encoded"),
    ] {
        let problem = problem(url).expect(url);
        assert!(problem.contains(cause) && !problem.contains("wren"), "{url}: {problem}");
    }
    assert_eq!(problem(&format!("{sentinel}&sentinelPassword=wren@48")), None);
}

#[tokio::test]
async fn an_option_that_would_have_no_effect_is_refused_by_name() {
    let sentinel = "redis-sentinel://localhost:0?sentinelServiceName=main";
    for (url, cause) in [
        ("redis://localhost:0?tls=true&db=3", r#"option "tls""#),
        ("redis://localhost:0?ssl", "rediss://"),
        ("redis://localhost:0?db=3", r#"option "db""#),
        ("redis://localhost:0?password=wren", r#"option "password""#),
        ("redis://localhost:0?node=localhost:1", r#"option "node""#),
        ("redis://localhost:0#wren", "# as %23"),
        ("redis-cluster://localhost:0?sentinelPassword=wren", r#"option "sentinelPassword""#),
        ("redis-cluster://localhost:0/3", "only the database 0"),
        (&format!("{sentinel}&sentinelpassword=wren"), r#"option "sentinelpassword""#),
        (&format!("{sentinel}&sentinelServiceName=wren"), "`sentinelServiceName` twice"),
    ] {
        let problem = problem(url).expect(url);
        assert!(problem.contains(cause) && !problem.contains("wren"), "{url}: {problem}");
    }
    assert_eq!(problem("redis-cluster://localhost:0/0?node=localhost:1&node=localhost:2"), None);
}

#[tokio::test]
async fn a_password_works_encoded_and_where_it_needs_no_encoding() {
    let redis = Setup::default().password("a#/?@&+%:z").start().await.unwrap();
    let url = redis.url().replace("//", "//:a%23%2F%3F@&+%25:z@");
    Instance::on(&format!(" {url}/\n")).limiter.check().await.unwrap();
}
