//! Each fault has its own kind, and a message for people.

use std::{fs, path::Path, time::Duration};

use chaos::{Cluster, Link, Port, Redis, Sentinel, Setup, until};
use limiter::{Limiter, StoreError, StoreErrorKind as Kind};
use tokio::{io::AsyncWriteExt, net::TcpListener};

use crate::{
    deployments::{add_user, as_user},
    support::{Instance, behind_proxy},
};

async fn fails_with(url: &str, kind: Kind) -> StoreError {
    let error = Instance::on(url).limiter.check().await.expect_err(url);
    assert_eq!(error.kind(), kind, "{error}");
    assert!(!error.to_string().contains(['{', '"']), "Rust's debug form: {error}");
    error
}

#[tokio::test]
async fn an_address_where_no_redis_is() {
    let closed = Port::claim().unwrap();
    let error = fails_with(&format!("redis://{}", closed.address()), Kind::CannotConnect).await;
    assert!(
        matches!(error, StoreError::Unreachable(why) if why.to_string().ends_with("Connection refused"))
    );
    // No resolver is asked for a name with an empty label.
    fails_with("redis://no..such", Kind::UnknownHost).await;

    let web_server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = web_server.local_addr().unwrap();
    tokio::spawn(async move {
        let mut kept_open = Vec::new();
        while let Ok((mut stream, _)) = web_server.accept().await {
            let _ = stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await;
            kept_open.push(stream);
        }
    });
    fails_with(&format!("redis://{address}"), Kind::Protocol).await;
    fails_with(&format!("rediss://{address}"), Kind::Tls).await;
}

#[tokio::test]
async fn a_redis_that_refuses() {
    let redis = Redis::start().await.unwrap();
    fails_with(&redis.url().replace("//", "//nobody:wrong@"), Kind::Login).await;
    fails_with(&Setup::default().password("p").start().await.unwrap().url(), Kind::Login).await;
    for rules in ["~* +@all -evalsha", "~* +@all -time", "~* +@all -incr", "~other:* +@all"] {
        add_user(&redis, rules).await;
        fails_with(&as_user(&redis.url()), Kind::Permission).await;
    }

    redis.set_read_only(true).await.unwrap();
    fails_with(&redis.url(), Kind::ReadOnly).await;
    redis.set_read_only(false).await.unwrap();
    redis.set_memory_full(true).await.unwrap();
    assert!(matches!(fails_with(&redis.url(), Kind::OutOfMemory).await, StoreError::Refused(_)));
}

#[tokio::test]
async fn a_service_that_sentinel_does_not_know() {
    let deployment = Sentinel::start().await.unwrap();
    fails_with(&deployment.url().replace("=main", "=other"), Kind::UnknownService).await;
}

#[tokio::test]
async fn a_cluster_that_lacks_a_slot() {
    let cluster = Cluster::of(1, Setup::default()).await.unwrap();
    let node = &cluster.shards[0];
    node.expect_ok(&["CLUSTER", "DELSLOTS", "7"]).await.unwrap();
    until("it is down", async || node.says(&["CLUSTER", "INFO"], "state:fail").await)
        .await
        .unwrap();
    fails_with(&cluster.url(), Kind::ClusterDown).await;
}

#[tokio::test]
async fn a_ca_file_with_a_damaged_certificate() {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("damaged.pem");
    let cut_short = "-----BEGIN CERTIFICATE-----\nAAAA\n";
    for text in [cut_short, &format!("{cut_short}-----END CERTIFICATE-----\n")] {
        fs::write(&file, text).unwrap();
        let builder = Limiter::builder().redis("rediss://127.0.0.1:1").ca_file(&file);
        let error = builder.start().unwrap_err().to_string();
        assert!(error.ends_with("a certificate in it is damaged"), "{error}");
    }
}

#[tokio::test]
async fn a_check_gives_connecting_its_own_time_and_a_call_the_usual_timeout() {
    let (_redis, proxy, url) = behind_proxy().await;
    let check = async || {
        Limiter::builder()
            .redis(&url)
            .timeout(Duration::from_secs(2))
            .start()
            .unwrap()
            .check()
            .await
    };
    // Connecting takes more than four round trips of half a second, and so longer than the timeout.
    proxy.set(Link::Delay(Duration::from_millis(250)));
    assert!(check().await.unwrap().is_some());

    proxy.set(Link::CutAt("EVAL"));
    assert_eq!(check().await.unwrap_err().kind(), Kind::ConnectionLost);
}
