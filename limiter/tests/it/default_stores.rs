//! Which store a policy gets, and how its counts follow it from Redis to the database.

use chaos::{PATIENCE, Redis, until};
use limiter::{
    ConfigError, Event, Health, Key, Limiter, Outage, Policy, Quota, Source,
    Store::{self, Database, Memory},
};

use crate::{
    stores::{Kind, TestStore, builder_for},
    support::{Instance, admitted, ana, passed},
};

const MONTH: &str = "10000/calendar month";

fn with_both(redis: &Redis, database: &TestStore) -> Instance {
    Instance::new(builder_for(&database.url()).redis(redis.url()))
}

fn month(instance: &Instance) -> Quota {
    instance.quota("month", MONTH, Outage::Allow)
}

async fn spend(quota: &Quota, cost: u32) {
    quota.claim(&ana()).cost(cost).spend().await.unwrap();
}

async fn used(quota: &Quota) -> u32 {
    quota.show(&ana()).await.unwrap().used().unwrap()
}

#[tokio::test]
async fn a_policy_counts_in_redis_unless_there_is_none_or_it_lasts_a_day_on_sqlite() {
    let (redis, database) = (Redis::start().await.unwrap(), TestStore::start(Kind::Sqlite).await);
    let instances = [
        with_both(&redis, &database),
        Instance::on(&redis.url()),
        database.instance(),
        Instance::in_memory(),
    ];
    let (short, long) = (
        [Store::Redis, Store::Redis, Database, Memory],
        [Database, Store::Redis, Database, Memory],
    );
    for (rate, expected) in [
        ("5/23h", short),
        ("5/calendar hour", short),
        ("5 in flight", short),
        ("5/1d", long),
        ("5/calendar day", long),
        ("5/1d burst 2", long),
        ("5/until 2099-01-01T00:00:00Z", long),
    ] {
        for (instance, store) in instances.iter().zip(expected) {
            let quota = instance.quota("any", rate, Outage::Refuse);
            let source = quota.peek(&ana()).await.source().to_string().replace("local", "memory");
            assert_eq!(
                (quota.policy().store(), source),
                (Some(store), store.to_string()),
                "{rate}"
            );
        }
    }
}

#[tokio::test]
async fn a_policy_can_name_any_store_that_its_limiter_has() {
    let policy = |store: &str| {
        Policy::new("named", MONTH.parse().unwrap(), Outage::Refuse)
            .with_store(store.parse().unwrap())
    };
    let limiter = Limiter::builder().redis("redis://127.0.0.1:0").start().unwrap();
    let missing = ConfigError::MissingStore("named".into(), Database);
    assert_eq!(limiter.quota(policy("database")).unwrap_err(), missing);
    assert_eq!(passed(&limiter.quota(policy(" Memory ")).unwrap(), &ana(), 3).await, 3);
    assert_eq!(passed(&limiter.quota(policy("redis")).unwrap(), &ana(), 3).await, 0);
    assert_eq!("disk".parse::<Store>(), Err(ConfigError::Store));
}

#[tokio::test]
async fn an_outage_of_one_store_leaves_the_policies_of_the_other_alone_on_postgres() {
    let (mut redis, mut database) =
        (Redis::start().await.unwrap(), TestStore::start(Kind::Postgres).await);
    let instance = with_both(&redis, &database);
    let month = month(&instance);
    let health = || [Store::Redis, Database].map(|store| instance.limiter.health_of(store));
    let policies_of = |event: &Event| {
        let Event::StoreDown { store, policies, .. } = event else { unreachable!() };
        (
            *store,
            policies.iter().map(|policy| policy.name().to_owned()).collect::<Vec<_>>().join(" "),
        )
    };

    redis.kill();
    instance.wait_for("store_down").await;
    assert_eq!((health(), admitted(&month, &ana(), 3).await), ([Health::Down, Health::Up], 3));

    redis.restart_empty().await.unwrap();
    instance.wait_for("store_up").await;
    database.take_down().await;
    until("both outages are told", async || instance.events("store_down").len() == 2)
        .await
        .unwrap();
    assert_eq!(health(), [Health::Up, Health::Down]);
    assert_eq!(admitted(&instance.calls, &ana(), 101).await, 100);
    assert_eq!(month.consume(&ana()).await.source(), Source::Unmetered);

    let told: Vec<_> = instance.events("store_down").iter().map(policies_of).collect();
    assert_eq!(told, [(Store::Redis, "calls links logins".into()), (Database, "month".into())]);
}

#[tokio::test]
async fn a_month_moves_to_the_database_once_and_then_outlives_redis_on_sqlite() {
    let (mut redis, database) =
        (Redis::start().await.unwrap(), TestStore::start(Kind::Sqlite).await);
    let before = month(&Instance::on(&redis.url()));
    spend(&before, 6000).await;
    before.block(&Key::new("bea"), PATIENCE).await.unwrap();

    // The first calls of two instances come together, and neither has waited for `ready`.
    let after = [(); 2].map(|()| month(&with_both(&redis, &database)));
    tokio::join!(spend(&after[0], 10), spend(&after[1], 20));
    assert_eq!((used(&after[0]).await, used(&before).await), (6030, 0));

    redis.restart_empty().await.unwrap();
    let restarted = month(&with_both(&redis, &database));
    assert_eq!(used(&restarted).await, 6030);
    assert!(!restarted.peek(&Key::new("bea")).await.is_allowed());
}

#[tokio::test]
async fn what_a_redis_that_was_down_at_the_upgrade_has_counted_is_added_later_on_sqlite() {
    let (mut redis, database) =
        (Redis::start().await.unwrap(), TestStore::start(Kind::Sqlite).await);
    spend(&month(&Instance::on(&redis.url())), 6000).await;
    redis.expect_ok(&["SAVE"]).await.unwrap();
    redis.kill();

    let instance = with_both(&redis, &database);
    let quota = month(&instance);
    instance.limiter.ready().await.unwrap();
    spend(&quota, 500).await;
    assert_eq!(used(&quota).await, 500);

    // The second time, Redis's snapshot brings back a key that has been moved already.
    for _ in 0..2 {
        redis.restart_from_disk().await.unwrap();
        let restarted = with_both(&redis, &database);
        let quota = month(&restarted);
        restarted.limiter.ready().await.unwrap();
        assert_eq!(used(&quota).await, 6500);
    }
}

#[tokio::test]
async fn what_an_old_instance_counts_during_a_rolling_restart_is_moved_by_the_next_on_sqlite() {
    let (redis, database) = (Redis::start().await.unwrap(), TestStore::start(Kind::Sqlite).await);
    let old = month(&Instance::on(&redis.url()));
    spend(&old, 6000).await;
    spend(&month(&with_both(&redis, &database)), 100).await;
    spend(&old, 20).await;
    assert_eq!(used(&month(&with_both(&redis, &database))).await, 6120);
}
