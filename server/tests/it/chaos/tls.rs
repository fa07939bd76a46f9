use std::{fs, path::PathBuf};

use chaos::Setup;
use tempfile::TempDir;

use super::fleet::is_metered;
use crate::support::*;

/// The files of a new certificate and its key.
fn certificate(folder: &TempDir, name: &str) -> [PathBuf; 2] {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    [("crt", made.cert.pem()), ("key", made.signing_key.serialize_pem())].map(|(extension, pem)| {
        let path = folder.path().join(name).with_extension(extension);
        fs::write(&path, pem).unwrap();
        path
    })
}

#[tokio::test]
async fn tls_works_with_a_trusted_certificate_and_with_no_other() {
    let (world, folder) = (World::new().await, TempDir::new().unwrap());
    let ([own, key], [other, _]) = (certificate(&folder, "own"), certificate(&folder, "other"));
    let redis = Setup::default().tls(&own, &key).password("hunter2").start().await.unwrap();
    let url = format!("rediss://:hunter2@{}", redis.address());
    let trusting = async |file: &PathBuf| {
        world.serve(&[("REDIS_URL", &url), ("SSL_CERT_FILE", file.to_str().unwrap())]).await
    };

    is_metered(&trusting(&own).await).await;

    let wary = trusting(&other).await;
    let cause = wary.event("store_down").await["cause"].to_string();
    assert!(cause.to_lowercase().contains("certificate"), "{cause}");
    assert_eq!(wary.stranger().call_api().await.header("ratelimit"), None);
    assert!(!wary.log().contains("hunter2"));
}
