//! A program written against commit 5b2ee46, with every item that was public then.
//!
//! Never edit this file. If it stops compiling or passing, so would an adopter's program.

use std::{
    collections::HashSet,
    convert::Infallible,
    error::Error,
    fmt::{Debug, Display},
    hash::Hash,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use axum::{
    Extension, Router,
    body::Body,
    extract::ConnectInfo,
    http::{HeaderMap, Request},
    response::{IntoResponse, Response},
    routing::get,
};
use limiter::{
    Attempt, Builder, ConfigError, Decision, Event, Fallbacks, Guard, Health, Key, Ladder, Limiter,
    Lock, Observer, Outage, Outcome, Policy, Quota, Rate, Reserve, Source, Standing, StoreError,
    http::{ClientIp, ClientIpLayer, ClientIpService, QuotaLayer, QuotaService, TrustedProxies},
    per_request,
};
use tower::{Layer, ServiceExt, service_fn};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
struct Diary(Arc<Mutex<Vec<String>>>);

impl Diary {
    fn write(&self, line: String) {
        self.0.lock().unwrap().push(line);
    }

    async fn reads(&self, start: &str) {
        let written = async || self.0.lock().unwrap().iter().any(|line| line.starts_with(start));
        chaos::until(start, written).await.unwrap();
    }
}

impl Observer for Diary {
    fn event(&self, event: &Event) {
        let listed = |fallbacks: &Vec<Fallbacks>| -> Vec<(String, u64)> {
            let pair = |Fallbacks { policy, requests, .. }: &_| (policy.name().into(), *requests);
            fallbacks.iter().map(pair).collect()
        };
        let detail = match event {
            Event::StoreDown { cause, policies, .. } => {
                let (_, policies): (&StoreError, &Vec<Policy>) = (cause, policies);
                policies.len().to_string()
            }
            Event::StoreUp { down_for, written_back, fallbacks, .. } => {
                let _: (&Duration, &usize) = (down_for, written_back);
                format!("{:?}", listed(fallbacks))
            }
            Event::StoreDegraded { cause, fallbacks, .. } => {
                format!("{:?} {cause}", listed(fallbacks))
            }
            Event::StoreEvicts { policy, .. } => String::clone(policy),
            Event::Violation { policy, subject, count, first, last, .. } => {
                let _: (&u64, &SystemTime, &SystemTime) = (count, first, last);
                format!("{policy} {subject} {count}")
            }
            Event::Unlocked { policy, subject, .. } => format!("{policy} {subject}"),
            Event::ProxyUntrusted { peer, setting, .. } => {
                let _: (&IpAddr, &&'static str) = (peer, setting);
                format!("{peer} {setting}")
            }
            _ => String::new(),
        };
        self.write(format!("{} {detail}", event.name()));
    }

    fn decision(&self, policy: &Policy, outcome: Outcome, source: Source) {
        self.write(format!("decision {} {outcome} {source}", policy.name()));
    }

    fn store_call(&self, _took: Duration) {
        self.write("store_call".into());
    }
}

/// Every method of an observer may be left out.
struct Deaf;

impl Observer for Deaf {}

#[tokio::test]
async fn values_parse_print_and_compare() {
    fn shared<T: Clone + Debug + Send + Sync + Unpin + 'static>() {}
    fn copied<T: Copy + Debug + Send + Sync + Unpin + 'static>() {}
    fn sent<T: Send + Sync + 'static>() {}
    fn error<T: Error + Clone + Eq + Send + Sync + 'static>(errors: &[T]) {
        assert!(errors.iter().all(|error| !error.to_string().is_empty()));
    }
    fn labels<T: Copy + Debug + Display + Eq + Hash>(values: &[T]) -> String {
        assert_eq!(values.iter().collect::<HashSet<_>>().len(), values.len());
        values.iter().map(T::to_string).collect::<Vec<_>>().join(" ")
    }
    shared::<(Limiter, Quota, Guard, Key, Policy, Ladder, Event, Fallbacks)>();
    shared::<(QuotaLayer, QuotaService<()>, ClientIpLayer, ClientIpService<()>, TrustedProxies)>();
    copied::<(Decision, Standing, Lock, Rate, Health, ClientIp)>();
    sent::<(Builder, Attempt, Reserve)>();

    assert_eq!(labels(&[Outage::Allow, Outage::LimitLocally]), "allow limit_locally");
    let outcomes = [Outcome::Allowed, Outcome::Refused, Outcome::Busy];
    assert_eq!(labels(&outcomes), "allowed refused busy");
    let sources = [Source::Redis, Source::Cache, Source::Local, Source::Unmetered];
    assert_eq!(labels(&sources), "redis cache local unmetered");
    assert_eq!((Outage::LimitLocally as u8, Source::Unmetered as u8), (1, 3));

    let rate: Rate = "100/1m".parse().unwrap();
    assert_eq!(Rate::new(100, MINUTE), Ok(rate));
    assert_eq!((rate.limit(), rate.window(), rate.to_string()), (100_u32, MINUTE, "100/1m".into()));
    let ladder: Ladder = "1m,2m".parse().unwrap();
    assert_eq!(ladder.steps(), [MINUTE, 2 * MINUTE]);
    assert_eq!(Ladder::new([MINUTE, 2 * MINUTE]), Ok(ladder));
    let policy = Policy::new("api", rate, Outage::Allow);
    assert_eq!((policy.name(), policy.rate(), policy.outage()), ("api", rate, Outage::Allow));
    assert_eq!(policy, policy.clone());

    assert_eq!(Key::new(String::from("ana")).to_string(), "ana");
    assert_eq!(Key::hashed("ana@example.com", "a***").to_string(), "a***");
    assert_eq!(Key::ip("2001:db8::1".parse().unwrap()).to_string(), "2001:db8::/64");

    assert_eq!("soon".parse::<Rate>(), Err(ConfigError::Rate));
    assert_eq!(Rate::new(1, Duration::ZERO), Err(ConfigError::Duration));
    assert_eq!(Ladder::new([]), Err(ConfigError::Ladder));
    assert_eq!("x".parse::<TrustedProxies>().err(), Some(ConfigError::Network("x".into())));
    let start = |builder: Builder| builder.start().err();
    assert_eq!(start(Limiter::builder().namespace(":")), Some(ConfigError::Name(":".into())));
    assert!(matches!(start(Limiter::builder().redis("http://x")), Some(ConfigError::Url(_))));
    let outside = std::thread::spawn(move || start(Limiter::builder())).join().unwrap();
    assert!(matches!(outside, Some(ConfigError::Runtime(_))));
    let limiter = Limiter::builder().observer(Deaf).start().unwrap();
    let _first = limiter.quota(policy.clone()).unwrap();
    error(&[limiter.quota(policy).unwrap_err(), ConfigError::DuplicatePolicy("api".into())]);
    error(&[
        StoreError::Timeout(MINUTE),
        StoreError::Unreachable("why".into()),
        StoreError::Refused("why".into()),
        StoreError::BadKey("why".into()),
        StoreError::MemoryFull,
    ]);
}

async fn use_a_quota(limiter: Limiter, source: Source) -> Result<(), Box<dyn Error + Send + Sync>> {
    let quota: Quota = limiter.quota(Policy::new("api", "2/1h".parse()?, Outage::Allow))?;
    let key = Key::new("ana");
    assert_eq!(quota.policy().name(), "api");

    let first: Decision = quota.consume(&key).await;
    assert_eq!((first.is_allowed(), first.retry_after(), first.source()), (true, None, source));
    assert_eq!((first.remaining(), first.resets_in()), (Some(1_u32), Some(60 * MINUTE)));
    assert!(first.resets_at() > Some(SystemTime::now()));
    assert!(quota.peek(&key).await.is_allowed());
    assert!(per_request(quota.consume(&key)).await.is_allowed());
    assert!(quota.consume(&key).await.retry_after().is_some());

    let () = quota.unlock(&key).await?;
    assert_eq!(quota.show(&key).await?.remaining(), Some(2));
    let () = quota.block(&key, MINUTE).await?;
    assert!(!quota.peek(&key).await.is_allowed());
    limiter.flush_events();
    Ok(())
}

async fn use_a_guard(limiter: Limiter, source: Source) -> Result<(), Box<dyn Error + Send + Sync>> {
    let policy = Policy::new("auth", "2/1h".parse()?, Outage::LimitLocally);
    let guard: Guard = limiter.guard(policy, "30m,1h".parse()?)?;
    let key = Key::new("ana");
    assert_eq!((guard.policy().name(), guard.ladder().steps().len()), ("auth", 2));
    let reserve = async || -> Result<Attempt, Lock> {
        match guard.reserve(&key).await {
            Reserve::Granted(attempt) => Ok(attempt),
            Reserve::Locked(lock) => Err(lock),
            Reserve::Busy => panic!("busy"),
        }
    };

    let attempt = reserve().await.unwrap();
    assert_eq!(attempt.source(), source);
    let () = attempt.release().await;
    let standing: Standing = guard.add_failure(&key).await;
    assert_eq!((standing.remaining(), standing.resets_in()), (Some(1_u32), Some(60 * MINUTE)));
    assert_eq!((standing.next_lock(), standing.source()), (30 * MINUTE, source));

    let lock: Lock = reserve().await.unwrap().fail().await.lock().unwrap();
    assert_eq!((lock.retry_after(), lock.next_lock()), (30 * MINUTE, 60 * MINUTE));
    assert_eq!((lock.is_new(), lock.is_block(), lock.source()), (true, false, source));
    assert!(!reserve().await.unwrap_err().is_new());

    let () = guard.unlock(&key).await?;
    assert!(guard.peek(&key).await.lock().is_none());
    let () = guard.block(&key, MINUTE).await?;
    assert!(guard.show(&key).await?.lock().unwrap().is_block());
    Ok(())
}

#[tokio::test]
async fn quotas_and_guards_work_in_memory() {
    let limiter = Limiter::builder().max_local_keys(10).start().unwrap();
    assert_eq!(limiter.health(), Health::Memory);
    tokio::spawn(use_a_quota(limiter.clone(), Source::Local)).await.unwrap().unwrap();
    tokio::spawn(use_a_guard(limiter, Source::Local)).await.unwrap().unwrap();
}

#[tokio::test]
async fn quotas_and_guards_work_on_redis_and_tell_an_observer() {
    let (mut redis, diary) = (chaos::Redis::start().await.unwrap(), Diary::default());
    let builder = Limiter::builder().redis(redis.url()).timeout(chaos::PATIENCE);
    let limiter =
        builder.namespace("mine").instance("one").observer(diary.clone()).start().unwrap();
    use_a_quota(limiter.clone(), Source::Redis).await.unwrap();
    use_a_guard(limiter.clone(), Source::Redis).await.unwrap();
    assert_eq!(limiter.health(), Health::Up);
    assert!(redis.says(&["KEYS", "mine:*"], "auth:ana").await);
    for line in ["decision api allowed redis", "violation api ana 1", "unlocked auth ana"] {
        diary.reads(line).await;
    }
    diary.reads("store_call").await;

    let late = limiter.quota(Policy::new("late", "1/1h".parse().unwrap(), Outage::Allow)).unwrap();
    redis.kill();
    diary.reads("store_down").await;
    assert_eq!(limiter.health(), Health::Down);
    assert_eq!(late.consume(&Key::new("ana")).await.remaining(), None);
    assert!(late.unlock(&Key::new("ana")).await.is_err());
    diary.reads(r#"store_degraded [("late", 1)]"#).await;
    redis.restart_empty().await.unwrap();
    diary.reads(r#"store_up [("late", 1)]"#).await;
}

#[tokio::test]
async fn the_layers_wrap_a_router_or_a_plain_service() {
    let diary = Diary::default();
    let limiter = Limiter::builder().observer(diary.clone()).start().unwrap();
    let quota = limiter.quota(Policy::new("api", "1/1h".parse().unwrap(), Outage::Allow)).unwrap();
    let proxies: TrustedProxies = "127.0.0.0/8".parse().unwrap();
    let quota_layer: QuotaLayer = QuotaLayer::new(quota);
    let client_ip: ClientIpLayer = ClientIpLayer::new(&limiter, proxies).setting_name("PROXIES");
    let request = |peer: [u8; 4]| {
        let request = Request::get("/").header("x-forwarded-for", "203.0.113.7");
        request.extension(ConnectInfo(SocketAddr::from((peer, 1)))).body(Body::empty()).unwrap()
    };

    let whoami = async |Extension(ip): Extension<ClientIp>| {
        assert_eq!(ip, ClientIp(IpAddr::from([203, 0, 113, 7])));
        ip.key().to_string()
    };
    let app: Router =
        Router::new().route("/", get(whoami)).layer(quota_layer.clone()).layer(client_ip.clone());
    for status in [200, 429] {
        let response = app.clone().oneshot(request([127, 0, 0, 1])).await.unwrap();
        assert_eq!(response.status(), status);
        assert_eq!(response.headers()["x-ratelimit-remaining"], "0");
    }

    let hello = service_fn(async |_: Request<Body>| Ok::<_, Infallible>("hello".into_response()));
    let service: ClientIpService<QuotaService<_>> = client_ip.layer(quota_layer.layer(hello));
    let response: Response = service.oneshot(request([10, 0, 0, 1])).await.unwrap();
    assert_eq!(response.headers()["ratelimit-policy"], r#""api";q=1;w=3600"#);
    diary.reads("proxy_untrusted 10.0.0.1 PROXIES").await;

    let peer = IpAddr::from([10, 0, 0, 1]);
    assert_eq!(TrustedProxies::default().client(peer, &HeaderMap::new()), peer);
}
