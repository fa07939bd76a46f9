//! `catraca check`. Its lines about TLS, relays and poolers are tested with those, in `chaos`.

use chaos::{Port, Setup};

use crate::support::*;

#[tokio::test]
async fn good_settings_pass_and_what_is_not_set_is_no_failure() {
    let (world, axiom) = (World::new().await, Axiom::start().await);
    let smtp = format!("smtp://{}", world.smtp.address());
    assert_eq!(world.check(&[&axiom.settings()[..], &[("SMTP_URL", &smtp)]].concat()).await, "");
    assert!(world.smtp.mails().is_empty() && axiom.offered().is_empty());
    assert!(world.redis.script_calls().await.unwrap() >= 4);

    let empty = Database::create().await;
    // So that SQLite's file exists.
    empty.execute("SELECT 1").await;
    let output =
        world.run(&["check"], &[("DATABASE_URL", &empty.url), ("REDIS_URL", "")], "").await;
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains("will apply 3 migrations"), "{output:?}");
    // It would exist, had anything been migrated.
    empty.execute("CREATE TABLE users (id TEXT)").await;
}

#[tokio::test]
async fn each_broken_set_up_fails_with_its_setting_and_without_its_password() {
    let (world, axiom, closed) = (World::new().await, Axiom::start().await, Port::claim().unwrap());
    let evicting = Setup::default().config("maxmemory-policy allkeys-lru").start().await.unwrap();
    let add_user = "ACL SETUSER app on >hunter2 ~* +@all -incr";
    world.redis.expect_ok(&add_user.split(' ').collect::<Vec<_>>()).await.unwrap();
    let (redis, closed) = (world.redis.address(), closed.address());
    for (setting, value, cause) in [
        ("DATABASE_URL", "sqlite:///no/such/folder/catraca.db".into(), "cannot open"),
        ("REDIS_URL", format!("redis://:hunter2@{closed}"), "address"),
        ("REDIS_URL", format!("redis://other:hunter2@{redis}"), "password"),
        ("REDIS_URL", format!("redis://app:hunter2@{redis}"), "INCR"),
        ("REDIS_URL", evicting.url(), "noeviction"),
        ("REDIS_CA_FILE", "/no/such/file".into(), "rediss"),
        ("REDIS_PREFIX", "two words".into(), "two words"),
        ("SMTP_URL", format!("smtp://app:hunter2@{closed}"), "address"),
        ("CLIENT_IP_HEADER", "two words".into(), "header"),
        ("AXIOM_TOKEN", "hunter2".into(), "403"),
    ] {
        let failed = world.check(&[&axiom.settings()[..], &[(setting, &value)]].concat()).await;
        assert!(failed.contains(setting) && failed.contains(cause), "{setting}: {failed}");
        assert!(!failed.contains("hunter2") && failed.matches("FAIL").count() == 1, "{failed}");
    }

    world.db.execute("UPDATE _sqlx_migrations SET version = 9999 WHERE version = 1").await;
    assert!(world.check(&[]).await.contains("upgrade this binary"));
}
