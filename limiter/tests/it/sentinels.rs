//! Sentinels that disagree about the primary.

use chaos::{Redis, Setup, until};
use limiter::{Health, Key, Source};

use crate::support::{Instance, admitted, ana};

/// A sentinel that names `primary` as of the failover numbered `epoch`. It hears of no other
/// sentinel's failovers, as if it were cut off from them.
async fn sentinel_of(primary: &Redis, epoch: u32) -> Redis {
    let port = primary.address().port();
    let setup = Setup::default()
        .sentinel()
        .config(format!("sentinel monitor main 127.0.0.1 {port} 9"))
        .config(format!("sentinel config-epoch main {epoch}"));
    setup.start().await.unwrap()
}

fn url_of(sentinels: &[&Redis]) -> String {
    let nodes: String = sentinels[1..].iter().map(|s| format!("&node={}", s.address())).collect();
    format!("redis-sentinel://{}?sentinelServiceName=main{nodes}", sentinels[0].address())
}

async fn two_servers() -> (Redis, Redis) {
    (Redis::start().await.unwrap(), Redis::start().await.unwrap())
}

async fn has_counts(server: &Redis) -> bool {
    server.says(&["KEYS", "*"], ":calls:").await
}

#[tokio::test]
async fn instances_share_one_limit_wherever_the_stale_sentinel_is_in_their_url() {
    // With equal epochs, as after a primary was replaced by hand, the majority decides.
    for new_epoch in [1, 0] {
        let (old, new) = two_servers().await;
        let stale = sentinel_of(&old, 0).await;
        let (a, b) = (sentinel_of(&new, new_epoch).await, sentinel_of(&new, new_epoch).await);

        let mut passed = 0;
        for sentinels in [[&stale, &a, &b], [&a, &stale, &b], [&a, &b, &stale]] {
            passed += admitted(&Instance::on(&url_of(&sentinels)).calls, &ana(), 60).await;
        }
        assert_eq!(passed, 100);
        assert!(has_counts(&new).await && !has_counts(&old).await);
    }
}

#[tokio::test]
async fn one_sentinel_with_a_newer_configuration_outweighs_two_as_soon_as_it_answers() {
    let (old, new) = two_servers().await;
    let (a, b) = (sentinel_of(&old, 1).await, sentinel_of(&old, 1).await);
    let mut newer = sentinel_of(&new, 2).await;
    newer.freeze().unwrap();
    let instance = Instance::on(&url_of(&[&a, &b, &newer]));
    assert_eq!(admitted(&instance.calls, &ana(), 1).await, 1);
    assert!(has_counts(&old).await);

    newer.thaw().unwrap();
    until_counts_reach(&new, &instance).await;
}

#[tokio::test]
async fn an_older_configuration_is_followed_only_when_the_newer_primary_is_down() {
    let (old, mut new) = two_servers().await;
    let (stale, mut newer) = (sentinel_of(&old, 1).await, sentinel_of(&new, 2).await);
    let instance = Instance::on(&url_of(&[&stale, &newer]));
    until_counts_reach(&new, &instance).await;

    newer.kill();
    let questions = async || {
        let stats = stale.cli(&["INFO", "stats"]).await.unwrap();
        let count = stats.lines().find_map(|line| line.strip_prefix("total_commands_processed:"));
        count.unwrap().trim().parse::<u32>().unwrap()
    };
    // Each poll is a command too. The instance sends two in each of its rounds.
    let (before, mut polls) = (questions().await, 0);
    let three_more_rounds = async || {
        polls += 1;
        questions().await - before >= polls + 6
    };
    until("the instance has asked the stale sentinel again", three_more_rounds).await.unwrap();
    assert_eq!(admitted(&instance.calls, &ana(), 1).await, 1);
    assert!(!has_counts(&old).await);

    new.kill();
    until_counts_reach(&old, &instance).await;
}

#[tokio::test]
async fn a_sentinel_whose_acl_hides_the_epoch_still_names_the_primary() {
    let primary = Redis::start().await.unwrap();
    let sentinel = sentinel_of(&primary, 1).await;
    let only_the_address = ["-sentinel", "+sentinel|get-master-addr-by-name"];
    let command = [&["ACL", "SETUSER", "default"][..], &only_the_address].concat();
    sentinel.expect_ok(&command).await.unwrap();
    assert!(sentinel.says(&["SENTINEL", "MASTER", "main"], "NOPERM").await);

    assert_eq!(admitted(&Instance::on(&url_of(&[&sentinel])).calls, &ana(), 101).await, 100);
}

async fn until_counts_reach(server: &Redis, instance: &Instance) {
    let mut keys = (0..).map(|n| Key::new(n.to_string()));
    let is_counted = async || {
        instance.limiter.health() == Health::Up
            && instance.calls.consume(&keys.next().unwrap()).await.source() == Source::Redis
            && has_counts(server).await
    };
    until("counts reach the server", is_counted).await.unwrap();
}
