//! Sentinel, Cluster, ACL users and Valkey, each on real servers.

use chaos::{Cluster, Redis, Sentinel, Setup, until};
use futures_util::future::join_all;
use limiter::{Event, Key, Limiter, Source};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::support::{HOUR, Instance, admitted, ana};

/// A user with the rules that the guide gives for this server.
pub async fn add_documented_user(redis: &Redis) {
    let guide = include_str!("../../README.md");
    let rules = guide.lines().find(|line| line.starts_with("~limiter:* ")).unwrap();
    add_user(redis, rules).await;
}

pub async fn add_user(redis: &Redis, rules: &str) {
    let command = format!("ACL SETUSER app reset on >p@s/s {rules}")
        .replace("pexpiretime", expiry_command(redis).await);
    redis.expect_ok(&command.split(' ').collect::<Vec<_>>()).await.unwrap();
}

async fn expiry_command(redis: &Redis) -> &'static str {
    if redis.says(&["INFO", "server"], "redis_version:6").await { "pttl" } else { "pexpiretime" }
}

pub fn as_user(url: &str) -> String {
    url.replace("//", "//app:p%40s%2Fs@")
}

async fn cause_of_the_outage(url: &str) -> String {
    let instance = Instance::on(url);
    instance.wait_for("store_down").await;
    let Event::StoreDown { cause, .. } = &instance.events("store_down")[0] else { unreachable!() };
    cause.to_string()
}

/// Every operation, on many keys at once, with the results that any deployment must give.
pub async fn every_operation(url: &str) {
    every_operation_on(Instance::on(url)).await;
}

async fn every_operation_on(instance: Instance) {
    join_all((0..20).map(async |n| {
        let key = Key::new(format!("key-{n}"));
        for quota in [&instance.calls, &instance.links] {
            let limit = quota.policy().rate().limit();
            assert_eq!(admitted(quota, &key, limit + 2).await, limit);
            quota.unlock(&key).await.unwrap();
            assert_eq!(quota.show(&key).await.unwrap().remaining(), Some(limit));
            quota.block(&key, HOUR).await.unwrap();
            assert_eq!(admitted(quota, &key, 1).await, 0);
        }
        for quota in [&instance.calls, &instance.links] {
            let smooth =
                quota.claim(&Key::new(format!("smooth-{n}"))).rate("1/1h burst 5".parse().unwrap());
            smooth.clone().cost(5).spend().await.unwrap().settle(4).await;
            assert!(smooth.clone().spend().await.is_ok() && smooth.spend().await.is_err());
        }
        instance.attempt(&key).await.release().await;
        assert_eq!(instance.guesses(&key).await, 10);
        assert!(instance.logins.show(&key).await.unwrap().lock().is_some());
        instance.logins.unlock(&key).await.unwrap();
        instance.fail(&key, 1).await;
        assert_eq!(instance.logins.show(&key).await.unwrap().remaining(), Some(9));
        instance.logins.block(&key, HOUR).await.unwrap();
        assert_eq!(instance.guesses(&key).await, 0);
    }))
    .await;
    instance.limiter.flush_events();
    assert!(instance.events("store_degraded").is_empty());
}

#[tokio::test]
async fn one_server() {
    every_operation(&Redis::start().await.unwrap().url()).await;
}

#[tokio::test]
async fn valkey() {
    let valkey = Setup::default()
        .program("valkey-server")
        .start()
        .await
        .expect("`./dev test` installs Valkey");
    every_operation(&valkey.url().replace("redis:", "valkey:")).await;
}

#[tokio::test]
async fn a_cluster_of_three_shards() {
    let cluster = Cluster::start().await.unwrap();
    every_operation(&cluster.url()).await;
    for shard in &cluster.shards {
        assert!(shard.says(&["KEYS", "*"], "logins").await);
    }
}

/// Redis gives an empty host until it has met another node. Valkey can be told to give a null one.
#[tokio::test]
async fn a_cluster_of_one_node_that_does_not_know_its_host() {
    let with_null_host = Setup::default()
        .program("valkey-server")
        .config("cluster-preferred-endpoint-type unknown-endpoint");
    join_all([Setup::default(), with_null_host].map(async |setup| {
        let cluster = Cluster::of(1, setup).await.unwrap();
        assert!(!cluster.shards[0].says(&["CLUSTER", "SLOTS"], "127.0.0.1").await);
        for url in [cluster.url(), cluster.shards[0].url()] {
            cluster.shards[0].expect_ok(&["FLUSHALL"]).await.unwrap();
            every_operation(&url).await;
        }
    }))
    .await;
}

#[tokio::test]
async fn the_documented_acl_works_with_every_documented_url() {
    let redis = Redis::start().await.unwrap();
    add_documented_user(&redis).await;
    for database in ["", "/0", "/2"] {
        redis.expect_ok(&["FLUSHALL"]).await.unwrap();
        every_operation(&(as_user(&redis.url()) + database)).await;
    }
    assert!(redis.says(&["INFO", "keyspace"], "db2:").await);
    assert!(
        cause_of_the_outage(&redis.url().replace("//", "//app:wrong@")).await.contains("WRONGPASS")
    );

    let sentinel = Sentinel::start().await.unwrap();
    add_documented_user(&sentinel.first).await;
    every_operation(&sentinel.url().replace(":data-secret@", "app:p%40s%2Fs@")).await;
}

#[tokio::test]
async fn the_acl_of_the_first_release_still_works() {
    let redis = Redis::start().await.unwrap();
    add_user(&redis, "~limiter:* +eval +evalsha +time +get +set +del +incr +pexpiretime +info")
        .await;
    every_operation(&(as_user(&redis.url()) + "/0")).await;
}

#[tokio::test]
async fn a_missing_command_is_an_outage_whose_cause_names_it() {
    let redis = Redis::start().await.unwrap();
    for command in
        ["eval", "evalsha", "time", "get", "set", "del", "incr", expiry_command(&redis).await]
    {
        add_user(&redis, &format!("~* +@all -{command}")).await;
        let cause = cause_of_the_outage(&as_user(&redis.url())).await.to_lowercase();
        assert!(
            cause.contains(&format!("run {command}:")) || cause.contains(&format!("'{command}'")),
            "{cause}"
        );
    }
}

/// No package of one is left, so a stand-in gives its version as the answer to everything.
#[tokio::test]
async fn a_server_before_6_2_is_named_as_too_old() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                while let Ok(1..) = stream.read(&mut [0; 1024]).await {
                    let _ = stream.write_all(b"+redis_version:6.0.20\r\n").await;
                }
            });
        }
    });
    let cause = cause_of_the_outage(&url).await;
    assert!(cause.contains("6.0.20 is too old: 6.2 or later"), "{cause}");
}

#[tokio::test]
async fn a_plain_url_to_a_cluster_is_used_as_one_under_the_documented_acl() {
    let cluster = Cluster::start().await.unwrap();
    for shard in &cluster.shards {
        add_documented_user(shard).await;
    }
    every_operation(&(as_user(&cluster.shards[0].url()) + "/0")).await;
}

#[tokio::test]
async fn a_cluster_recovers_whichever_primary_froze_and_was_replaced() {
    join_all((0..3).map(async |frozen| {
        let mut cluster = Cluster::start_with(Setup::default().config("cluster-node-timeout 2000"))
            .await
            .unwrap();
        cluster.shards.sort_by_key(|shard| shard.address());
        let _replica = cluster.add_replica(frozen).await.unwrap();
        let instance = Instance::impatient(&cluster.url());
        instance.connected().await;
        cluster.shards[frozen].freeze().unwrap();
        instance.wait_for("store_down").await;
        instance.wait_for("store_up").await;
        instance.connected().await;
    }))
    .await;
}

#[tokio::test]
async fn sentinel_with_two_passwords_and_its_first_node_dead() {
    let mut deployment = Sentinel::start().await.unwrap();
    every_operation(&deployment.url()).await;

    // Whichever end of the list is asked first, one of these rounds freezes it.
    for dead in [0, 2] {
        deployment.sentinels[dead].freeze().unwrap();
        Instance::impatient(&deployment.url()).connected().await;
        deployment.sentinels[dead].thaw().unwrap();
    }
}

async fn wait_until_writes_reach(primary: &Redis, instance: &Instance) {
    let mut keys = (0..).map(|n| format!("after-{n}"));
    let written = async || {
        let key = keys.next().unwrap();
        instance.calls.consume(&Key::new(&key)).await.source() == Source::Redis
            && primary.says(&["GET", &format!("limiter:r2:calls:{key}")], "1").await
    };
    until("writes reach the new primary", written).await.unwrap();
}

#[tokio::test]
async fn writes_follow_a_primary_that_was_demoted_by_hand() {
    let deployment = Sentinel::start().await.unwrap();
    let instance = Instance::on(&deployment.url());
    instance.fail(&ana(), 7).await;

    let port = deployment.second.address().port().to_string();
    deployment.first.expect_ok(&["FAILOVER", "TO", "127.0.0.1", &port]).await.unwrap();
    deployment.failed_over().await.unwrap();

    wait_until_writes_reach(&deployment.second, &instance).await;
    assert_eq!(instance.guesses(&ana()).await, 3);
}

#[tokio::test]
async fn writes_leave_an_old_primary_that_still_takes_them() {
    let deployment = Sentinel::start().await.unwrap();
    let instance = Instance::on(&deployment.url());
    instance.connected().await;

    // The old primary stays writable: it is kept from ever hearing of its demotion.
    let deaf = ["ACL", "SETUSER", "default", "-slaveof", "-replicaof"];
    deployment.first.expect_ok(&deaf).await.unwrap();
    let forced =
        async || deployment.sentinels[0].says(&["SENTINEL", "FAILOVER", "main"], "OK").await;
    until("Sentinel starts a failover", forced).await.unwrap();
    deployment.failed_over().await.unwrap();

    wait_until_writes_reach(&deployment.second, &instance).await;
    assert!(deployment.first.says(&["ROLE"], "master").await);
}

pub fn with_buckets(url: &str, buckets: u8) -> Instance {
    let builder = Limiter::builder().redis(url).timeout(chaos::PATIENCE);
    Instance::new(builder.cluster_buckets(buckets.try_into().unwrap()))
}

#[tokio::test]
async fn a_cluster_with_buckets() {
    let cluster = Cluster::start().await.unwrap();
    for shard in &cluster.shards {
        add_documented_user(shard).await;
    }
    every_operation_on(with_buckets(&as_user(&cluster.url()), 6)).await;
}

#[tokio::test]
async fn buckets_spread_over_the_shards_and_their_keys_share_calls_on_two_instances() {
    let cluster = Cluster::start().await.unwrap();
    let instances = [(); 2].map(|()| with_buckets(&cluster.url(), 6));
    // Braces in a key do not choose its slot.
    let keys: Vec<_> = (0..600).map(|n| Key::new(format!("{{{n}}}"))).collect();
    for (instance, left) in instances.iter().zip([99, 98]) {
        let decisions = join_all(keys.iter().map(|key| instance.calls.consume(key))).await;
        assert!(decisions.iter().all(|decision| decision.remaining() == Some(left)));
    }
    for shard in &cluster.shards {
        let keys = shard.cli(&["KEYS", "*:calls:*"]).await.unwrap();
        assert!((150..250).contains(&keys.lines().count()), "{keys}");
        // Without buckets, there would be a call for each of its 400 decisions.
        let stats = shard.cli(&["INFO", "commandstats"]).await.unwrap();
        let calls = |command: &str| {
            let rest = stats.split(&format!("cmdstat_{command}:calls=")).nth(1).unwrap_or("0,");
            rest.split(',').next().unwrap().parse::<u32>().unwrap()
        };
        // Each probe is a call too, with one `DEL`.
        assert!(calls("evalsha") + calls("eval") - calls("del") < 100, "{stats}");
    }
}

/// What is in Redis outlives a deployment. These names must stay.
#[tokio::test]
async fn keys_with_buckets_are_found_under_their_stored_names() {
    let redis = Redis::start().await.unwrap();
    for (buckets, id, name) in [
        (3, "ana", "limiter:{16418}:r2:calls:ana"),
        (3, "192.0.2.7", "limiter:{8209}:r2:calls:192.0.2.7"),
        (16, "bea", "limiter:{41271}:r2:calls:bea"),
    ] {
        redis.expect_ok(&["SET", name, "42", "EX", "3000"]).await.unwrap();
        let decision = with_buckets(&redis.url(), buckets).calls.consume(&Key::new(id)).await;
        assert_eq!(decision.remaining(), Some(57), "{name}");
    }
}

#[tokio::test]
async fn a_failing_slot_fails_only_its_own_decisions() {
    let cluster = Cluster::start().await.unwrap();
    let rules = "acl setuser app on >p ~limiter:probe* ~limiter:r2:calls:good* +@all";
    for shard in &cluster.shards {
        shard.expect_ok(&rules.split(' ').collect::<Vec<_>>()).await.unwrap();
    }
    let instance = Instance::on(&cluster.url().replace("//", "//app:p@"));
    let keys = ["good-1", "forbidden", "good-2"].map(Key::new);

    let decisions = join_all(keys.iter().map(|key| instance.calls.consume(key))).await;
    let sources: Vec<_> = decisions.iter().map(|decision| decision.source()).collect();
    assert_eq!(sources, [Source::Redis, Source::Unmetered, Source::Redis]);
}
