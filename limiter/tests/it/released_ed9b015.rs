//! A program written against commit ed9b015, with every item that became public after 5b2ee46.
//!
//! Never edit this file. If it stops compiling or passing, so would an adopter's program.

use std::{
    convert::Infallible,
    error::Error,
    fmt::Debug,
    net::{IpAddr, SocketAddr},
    num::{NonZeroU8, NonZeroU32},
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use axum::{
    Router,
    body::Body,
    extract::ConnectInfo,
    http::{HeaderMap, Request, StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use limiter::{
    Charge, Claim, ConfigError, Decision, Event, Key, Limiter, LockPeriod, LockRecord, Observer,
    Outage, Outcome, Policy, Quota, Rate, Reason, Refusal, ServerInfo, Source, StoreError,
    http::{
        ClientIpLayer, QuotaLayer, TrustedProxies, client_key, too_many_requests, write_headers,
    },
};
use tower::{Layer, ServiceExt, service_fn};

const MINUTE: Duration = Duration::from_secs(60);

type Checked = Result<(), Box<dyn Error + Send + Sync>>;

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn has(&self, line: &str) -> bool {
        self.0.lock().unwrap().iter().any(|written| written == line)
    }
}

impl Observer for Log {
    fn event(&self, event: &Event) {
        let detail = match event {
            Event::Locked { policy, subject, step, ends, .. } => {
                let _: (&String, &String, &u32, &SystemTime) = (policy, subject, step, ends);
                format!("{policy} {subject} {step}")
            }
            Event::WouldRefuse { policy, subject, count, first, last, .. } => {
                let _: (&u64, &SystemTime, &SystemTime) = (count, first, last);
                format!("{policy} {subject} {count}")
            }
            Event::ProxyHeaderMissing { peer, header, setting, .. } => {
                let _: (&IpAddr, &String, &&'static str) = (peer, header, setting);
                format!("{peer} {header} {setting}")
            }
            _ => String::new(),
        };
        self.0.lock().unwrap().push(format!("{} {detail}", event.name()));
    }

    fn decision(&self, policy: &Policy, outcome: Outcome, source: Source) {
        self.0.lock().unwrap().push(format!("{} {outcome} {source}", policy.name()));
    }
}

fn policy(name: &str, rate: &str, outage: Outage) -> Policy {
    Policy::new(name, rate.parse().unwrap(), outage)
}

#[tokio::test]
async fn values_parse_print_and_compare() {
    fn shared<T: Clone + Debug + Send + Sync + Unpin + 'static>() {}
    fn compared<T: Clone + Eq + Debug + Send + Sync + 'static>() {}
    fn copied<T: Copy>() {}
    fn sent<T: Debug + Send + Sync + Unpin + 'static>() {}
    fn error<T: Error + Send + Sync + 'static>() {}
    shared::<(Claim, Refusal)>();
    compared::<(Reason, LockRecord, LockPeriod, ServerInfo)>();
    copied::<(Reason, LockPeriod)>();
    sent::<Charge>();
    error::<Refusal>();

    assert_eq!(("share".parse(), "refuse".parse()), (Ok(Outage::Share), Ok(Outage::Refuse)));
    assert_eq!(format!("{} {}", Outage::Share, Outage::Refuse), "share refuse");
    assert_eq!(
        format!("{} {}", Outcome::WouldRefuse, Source::Unavailable),
        "would_refuse unavailable"
    );
    assert_eq!((Outage::Refuse as u8, Source::Unavailable as u8), (3, 4));

    let fixed: Rate = "50/1s".parse().unwrap();
    let smooth: Rate = "50/1s burst 10".parse().unwrap();
    assert_eq!(fixed.with_burst(10), Ok(smooth));
    assert_eq!((fixed.burst(), fixed.capacity()), (None, 50_u32));
    assert_eq!((smooth.burst(), smooth.capacity()), (Some(10_u32), 10));
    assert_eq!(smooth.to_string(), "50/1s burst 10");
    let trial = Policy::new("trial", fixed, Outage::Refuse).log_only();
    assert_eq!((trial.is_log_only(), trial.outage()), (true, Outage::Allow));
    assert_eq!(Key::new("ana").id(), "ana");

    let proxies: TrustedProxies = "10.0.0.0/8".parse().unwrap();
    assert!(proxies.contains(IpAddr::from([10, 0, 0, 1])));
    assert_eq!(proxies.header("a b").err(), Some(ConfigError::Header("a b".into())));
    assert_eq!(fixed.with_burst(0), Err(ConfigError::Burst));
    assert_eq!("deny".parse::<Outage>(), Err(ConfigError::Outage));
    let limiter = Limiter::builder().start().unwrap();
    let guard = limiter.guard(Policy::new("g", smooth, Outage::Allow), "1m".parse().unwrap());
    assert_eq!(guard.err(), Some(ConfigError::GuardWithBurst("g".into())));
    let quota = limiter.quota(Policy::new("q", fixed, Outage::Share));
    assert_eq!(quota.err(), Some(ConfigError::Instances("q".into())));
    for builder in [Limiter::builder().ca_file("ca"), Limiter::builder().ca_file(PathBuf::new())] {
        let error = builder.redis("redis://127.0.0.1:0").start().err();
        assert!(matches!(error, Some(ConfigError::CaFile(_))));
    }
}

async fn use_claims(limiter: Limiter, source: Source) -> Checked {
    let calls: Quota = limiter.quota(policy("calls", "1/1h burst 5", Outage::Share))?;
    let tokens: Quota = limiter.quota(policy("tokens", "100/1h", Outage::Refuse))?;
    let (key, plan): (_, Rate) = (Key::new("ana"), "1000/1h".parse()?);
    let claim: Claim = calls.claim(&key).and(tokens.claim(&key).rate(plan).cost(600));
    let left = async || {
        let decisions: Vec<(Policy, Decision)> = claim.clone().peek().await;
        decisions.iter().map(|(_, decision)| decision.remaining().unwrap()).collect::<Vec<_>>()
    };

    let charge: Charge = tokio::spawn(claim.clone().spend()).await??;
    let (at_plan, decision): (Policy, Decision) = charge.decisions().last().unwrap();
    assert_eq!((at_plan.rate(), decision.source()), (plan, source));
    let () = tokio::spawn(charge.settle(300)).await?;
    assert_eq!(left().await, [4, 700]);
    let charge = tokio::spawn(claim.clone().wait(MINUTE)).await??;
    let () = tokio::spawn(charge.refund()).await?;
    assert_eq!(left().await[1], 700);

    let refusal: Refusal = tokens.claim(&key).spend().await.unwrap_err();
    assert_eq!(refusal.policies().collect::<Vec<&str>>(), ["tokens"]);
    assert_eq!(refusal.decisions().count(), 1);
    assert!(refusal.to_string().starts_with("The tokens limit of 100/1h is spent."));
    match refusal.reason() {
        Reason::Wait(wait) => assert_eq!(refusal.retry_after(), Some(wait)),
        Reason::NeverFits | Reason::StoreDown(_) => panic!("{refusal}"),
        _ => unreachable!(),
    }
    assert_eq!(calls.claim(&key).cost(6).spend().await.unwrap_err().reason(), Reason::NeverFits);
    Ok(())
}

#[tokio::test]
async fn claims_work_in_memory_and_on_redis() {
    let builder = || Limiter::builder().instances(NonZeroU32::MIN);
    let limiter = builder().start().unwrap();
    let checked: Result<Option<ServerInfo>, StoreError> = limiter.check().await;
    assert_eq!(checked, Ok(None));
    use_claims(limiter, Source::Local).await.unwrap();

    let redis = chaos::Redis::start().await.unwrap();
    let builder = builder().redis(redis.url()).timeout(chaos::PATIENCE);
    let limiter = builder.cluster_buckets(NonZeroU8::new(3).unwrap()).start().unwrap();
    let ServerInfo { version, is_cluster, evicts, .. } = limiter.check().await.unwrap().unwrap();
    let _: (&Option<String>, bool, &Option<String>) = (&version, is_cluster, &evicts);
    assert_eq!((version.is_some(), is_cluster, evicts), (true, false, None));
    assert_eq!(ServerInfo::default().version, None);
    use_claims(limiter, Source::Redis).await.unwrap();
    assert!(redis.says(&["KEYS", "*"], "limiter:{16418}:w1:tokens:ana").await);
}

#[tokio::test]
async fn a_policy_refuses_in_an_outage_or_only_logs() {
    let (log, key) = (Log::default(), Key::new("ana"));
    let limiter = Limiter::builder().redis("redis://127.0.0.1:0").observer(log.clone());
    let limiter = limiter.start().unwrap();
    let strict = limiter.quota(policy("strict", "1/1h", Outage::Refuse)).unwrap();
    let refusal = strict.claim(&key).spend().await.unwrap_err();
    assert_eq!(refusal.reason(), Reason::StoreDown(Duration::from_secs(5)));
    assert_eq!(refusal.into_response().status(), 503);

    let trial = limiter.quota(policy("trial", "1/1h", Outage::LimitLocally).log_only()).unwrap();
    assert!(trial.consume(&key).await.is_allowed() && trial.consume(&key).await.is_allowed());
    limiter.flush_events();
    for line in ["strict busy unavailable", "trial would_refuse local", "would_refuse trial ana 1"]
    {
        assert!(log.has(line), "{line}");
    }
}

#[tokio::test]
async fn a_lock_is_exported_stored_and_imported() -> Checked {
    let (log, key) = (Log::default(), Key::hashed("ana@example.com", "a***"));
    let (here, there) =
        (Limiter::builder().observer(log.clone()).start()?, Limiter::builder().start()?);
    let logins = here.guard(policy("auth", "1/1h", Outage::LimitLocally), "1m".parse()?)?;
    let theirs = there.guard(logins.policy().clone(), logins.ladder().clone())?;
    logins.add_failure(&key).await;
    assert!(log.has("locked auth a*** 1"));

    let exported: Option<LockRecord> = here.export("auth", &key);
    let record: LockRecord = serde_json::from_str(&serde_json::to_string(&exported.unwrap())?)?;
    assert_eq!((record.policy(), record.key().id()), ("auth", key.id()));
    let LockPeriod { since, until, step, .. } = record.running(SystemTime::now()).unwrap();
    assert_eq!((since + MINUTE, step), (until, 1_u32));
    assert!(record.expires_at() > until);
    let imported: Result<(), StoreError> = there.import(&record);
    assert!(imported.is_ok() && theirs.peek(&key).await.lock().is_some());
    Ok(())
}

#[tokio::test]
async fn a_layer_takes_a_claim_and_a_refusal_of_ones_own() {
    let log = Log::default();
    let limiter = Limiter::builder().observer(log.clone()).start().unwrap();
    let quota = limiter.quota(policy("api", "3/1h", Outage::Allow)).unwrap();
    let request = || {
        let peer = ConnectInfo(SocketAddr::from(([127, 0, 0, 1], 1)));
        Request::get("/").extension(peer).body(Body::empty()).unwrap()
    };

    let chosen = quota.clone();
    let choose = move |request: &Parts| -> Option<Claim> {
        let key: Option<Key> = client_key(request);
        Some(chosen.claim(&key?).cost(2))
    };
    let refuse = |_: &Refusal, _: &Parts| StatusCode::PAYMENT_REQUIRED;
    let layer: QuotaLayer = QuotaLayer::from_fn(choose).on_refusal(refuse);
    let proxies = "127.0.0.1".parse::<TrustedProxies>().unwrap().header("X-Real-IP").unwrap();
    let client_ip = ClientIpLayer::new(&limiter, proxies).header_setting_name("HEADER");
    let app: Router = Router::new().fallback(async || ()).layer(layer).layer(client_ip);
    for status in [200, 402] {
        assert_eq!(app.clone().oneshot(request()).await.unwrap().status(), status);
    }
    assert!(log.has("proxy_header_missing 127.0.0.1 x-real-ip HEADER"));

    // The service inside may answer with anything that axum can make a response of.
    let hello = service_fn(async |_: Request<Body>| Ok::<_, Infallible>("hello"));
    let response: Response =
        QuotaLayer::new(quota.clone()).layer(hello).oneshot(request()).await.unwrap();
    assert_eq!(response.headers()["x-ratelimit-remaining"], "0");

    let mut headers = HeaderMap::new();
    let charge = quota.claim(&Key::new("bea")).spend().await.unwrap();
    write_headers(charge.decisions(), &mut headers);
    write_headers(Vec::<(Policy, Decision)>::new(), &mut headers);
    assert_eq!(headers["ratelimit"], r#""api";r=2;t=3600"#);
    let response: Response = too_many_requests("auth", MINUTE, "Locked.");
    assert_eq!((response.status().as_u16(), &response.headers()["retry-after"]), (429, &60.into()));
}
