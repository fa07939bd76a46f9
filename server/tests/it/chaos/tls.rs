use chaos::{Cluster, Redis};

use super::fleet::is_metered;
use crate::support::*;

#[tokio::test]
async fn tls_works_with_a_trusted_certificate_and_with_no_other() {
    let (world, own, other) =
        (World::new().await, Certificate::new("127.0.0.1"), Certificate::new("127.0.0.1"));
    let redis = own.redis().password("hunter2").start().await.unwrap();
    let url = format!("rediss://:hunter2@{}", redis.address());

    for setting in ["SSL_CERT_FILE", "REDIS_CA_FILE"] {
        is_metered(&world.serve(&[("REDIS_URL", &url), (setting, own.path())]).await).await;

        let settings = [("REDIS_URL", url.as_str()), (setting, other.path())];
        let wary = world.serve(&settings).await;
        let cause = wary.event("store_down").await["cause"].to_string();
        assert!(cause.to_lowercase().contains("certificate"), "{cause}");
        assert_eq!(wary.stranger().call_api().await.header("ratelimit"), None);
        assert!(!wary.log().contains("hunter2") && !wary.log().contains("Custom {"));
        assert!(world.check(&settings).await.contains("REDIS_CA_FILE"));
    }
}

#[tokio::test]
async fn a_certificate_from_openssl_works_when_it_is_itself_the_named_file() {
    let (world, own, other) =
        (World::new().await, Certificate::from_openssl(), Certificate::from_openssl());
    let check = async |redis: &Redis, trusted: &Certificate| {
        let url = format!("rediss://{}", redis.address());
        world.check(&[("REDIS_URL", &url), ("REDIS_CA_FILE", trusted.path())]).await
    };
    let redis = own.redis().start().await.unwrap();
    assert_eq!(check(&redis, &own).await, "");
    assert!(check(&redis, &other).await.contains("REDIS_CA_FILE holds neither"));

    let expired = Certificate::expired();
    assert!(check(&expired.redis().start().await.unwrap(), &expired).await.contains("has expired"));
    let wants_a_certificate = own.redis().config("tls-auth-clients yes").start().await.unwrap();
    assert!(check(&wants_a_certificate, &own).await.contains("tls-auth-clients"));
}

#[tokio::test]
async fn nodes_that_announce_addresses_are_verified_against_the_name_in_the_url() {
    let (world, certificate) = (World::new().await, Certificate::new("localhost"));
    let cluster = Cluster::start_with(certificate.redis()).await.unwrap();
    let primary = certificate.redis().start().await.unwrap();
    let monitor = format!("sentinel monitor main 127.0.0.1 {} 1", primary.address().port());
    let sentinel = certificate.redis().sentinel().config(monitor).start().await.unwrap();

    let (shard, sentinel) = (cluster.shards[0].address().port(), sentinel.address().port());
    for url in [
        format!("rediss://localhost:{shard}"),
        format!("rediss-cluster://localhost:{shard}"),
        format!("rediss-sentinel://localhost:{sentinel}?sentinelServiceName=main"),
    ] {
        let check = async |url: &str| {
            world.check(&[("REDIS_URL", url), ("REDIS_CA_FILE", certificate.path())]).await
        };
        assert_eq!(check(&url).await, "", "{url}");
        let failed = check(&url.replace("localhost", "127.0.0.1")).await;
        assert!(failed.contains("host name that is in its certificate"), "{url}: {failed}");
    }
}

#[tokio::test]
async fn a_remote_relay_without_a_public_url_stops_start_up() {
    let world = World::new().await;
    let relay = format!("smtp://{REMOTE}:{}?tls=none", world.smtp.address().port());
    let settings = [("SMTP_URL", relay.as_str()), ("PUBLIC_URL", "https://catraca.example.com")];
    let refused = world.run(&["serve"], &settings[..1], "").await;
    assert!(
        !refused.status.success()
            && String::from_utf8_lossy(&refused.stderr).contains("set PUBLIC_URL")
    );
    assert!(world.check(&settings[..1]).await.starts_with("FAIL  PUBLIC_URL"));

    let server = world.serve(&settings).await;
    server.stranger().ask_for("/reset", ANA).await;
    assert!(world.mail("Reset your", 1).await.text.contains("https://catraca.example.com/reset/"));
}

#[tokio::test]
async fn a_remote_axiom_without_https_is_warned_of() {
    let (world, axiom) = (World::new().await, Axiom::start().await);
    let [(name, url), token] = axiom.settings();
    for (host, is_warned_of) in [("127.0.0.1", false), (REMOTE, true)] {
        let settings = [(name, &*url.replace("127.0.0.1", host)), token];
        let printed = String::from_utf8(world.run(&["check"], &settings, "").await.stdout).unwrap();
        for output in [printed, world.serve(&settings).await.log()] {
            assert_eq!(output.contains("AXIOM_URL is not https"), is_warned_of, "{output}");
        }
    }
}
