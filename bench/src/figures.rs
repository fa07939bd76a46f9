//! What is measured, and the ratios between the figures.

use crate::contender::{Algorithm, Case};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Who {
    Ours,
    Peer,
}

/// In the order of the table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Figure {
    #[strum(to_string = "Decisions a second, beside rate-limiter-flexible")]
    Decisions,
    #[strum(to_string = "… 99th percentile, µs")]
    DecisionP99,
    #[strum(to_string = "… Redis CPU, µs a decision")]
    RedisCpu,
    #[strum(to_string = "… Redis bytes a key")]
    BytesPerKey,
    #[strum(to_string = "limitador's Redis store, a second")]
    Limitador,
    #[strum(to_string = "limitador's cached store, a second")]
    CachedLimitador,
    #[strum(to_string = "Admitted beyond a limit of 1,000, beside limitador's Redis store")]
    Beyond,
    #[strum(to_string = "… by its cached store")]
    BeyondCached,
    #[strum(to_string = "Bare pipelined `INCR`s a second")]
    Ceiling,
    #[strum(to_string = "With 1,000,000 keys, a second")]
    MillionKeys,
    #[strum(to_string = "{0}, {1}, a second")]
    Calls(Algorithm, Case),
    #[strum(to_string = "{0}, {1}, Redis CPU, µs a decision")]
    CallsCpu(Algorithm, Case),
    #[strum(to_string = "rate-limiter-flexible with its insurance limiter, a second")]
    Insured,
    #[strum(to_string = "Claims on two stacked limits, a second")]
    Stacked,
    #[strum(to_string = "A guard's reserve and settle, a second")]
    Guard,
    #[strum(to_string = "… Redis CPU, µs a pair")]
    GuardCpu,
    #[strum(to_string = "Taking and freeing a place, a second")]
    InFlight,
    #[strum(to_string = "… Redis CPU, µs a pair")]
    InFlightCpu,
    #[strum(to_string = "A calendar month, a second")]
    Calendar,
    #[strum(to_string = "… Redis CPU, µs a decision")]
    CalendarCpu,
    #[strum(to_string = "On a Cluster of three, a second")]
    Cluster,
    #[strum(to_string = "… Redis CPU, µs a decision")]
    ClusterCpu,
    #[strum(to_string = "… with 12 buckets, a second")]
    TwelveBuckets,
    #[strum(to_string = "… Redis CPU, µs a decision")]
    TwelveBucketsCpu,
    #[strum(to_string = "… with 3 buckets, a second")]
    ThreeBuckets,
    #[strum(to_string = "… Redis CPU, µs a decision")]
    ThreeBucketsCpu,
    #[strum(to_string = "One caller, median µs, beside rate-limiter-flexible")]
    OneCaller,
    #[strum(to_string = "… of a bare `INCR`")]
    RoundTrip,
    #[strum(to_string = "Memory store, ns a decision, beside governor")]
    InMemory,
    #[strum(to_string = "… on two threads")]
    InMemoryOnTwoThreads,
    #[strum(to_string = "… on one, with the keys shuffled")]
    InMemoryShuffled,
    #[strum(to_string = "An axum route with no Redis, a second, beside tower-governor")]
    Layer,
    #[strum(to_string = "`GET /api/v1/policies` a second, beside Express in one process")]
    Http,
    #[strum(to_string = "… 99th percentile, ms")]
    HttpP99,
    #[strum(to_string = "… with Express on every core")]
    ExpressOnEveryCore,
    #[strum(to_string = "… in a sign-in flood")]
    DuringSignIns,
    #[strum(to_string = "… and that flood's sign-ins a second")]
    SignIns,
    #[strum(to_string = "`GET /healthz`, with no limiter, a second")]
    Unlimited,
    #[strum(to_string = "`GET /api/v1/me` with tokens, a second")]
    WithToken,
    #[strum(to_string = "… on PostgreSQL")]
    WithTokenOnPostgres,
    #[strum(to_string = "Requests on one refused key, for each that reaches Redis")]
    Flood,
    #[strum(to_string = "Unmetered decisions in five floods")]
    UnmeteredInFloods,
    #[strum(to_string = "… a known browser's slowest sign-in, s")]
    SignInInFloods,
    #[strum(to_string = "Server MB under load, Redis up")]
    MemoryUp,
    #[strum(to_string = "… after as much load again")]
    MemoryUpLater,
    #[strum(to_string = "Server MB under load, Redis dead")]
    MemoryDead,
    #[strum(to_string = "… after as much load again")]
    MemoryDeadLater,
    #[strum(to_string = "`GET /api/v1/policies` a second, with no overrides")]
    WithoutOverrides,
    #[strum(to_string = "… with 100,000")]
    WithOverrides,
    #[strum(to_string = "… the MB that those take")]
    MemoryOfOverrides,
    #[strum(to_string = "… seconds to follow a change, under load")]
    FollowingAnOverride,
    #[strum(to_string = "Decisions a second on PostgreSQL, beside rate-limiter-flexible")]
    OnPostgres,
    #[strum(to_string = "… on one key, from two instances")]
    HotKeyOnPostgres,
    #[strum(to_string = "… with 1,000,000 keys")]
    MillionKeysOnPostgres,
    #[strum(to_string = "… MB of the calling process, with 100,000 keys")]
    MemoryOnPostgres,
    #[strum(to_string = "… and with 1,000,000")]
    MemoryWithAMillionKeys,
    #[strum(to_string = "… one caller, median µs")]
    OneCallerOnPostgres,
    #[strum(to_string = "Decisions a second on SQLite")]
    OnSqlite,
    #[strum(to_string = "… with 1,000,000 keys")]
    MillionKeysOnSqlite,
    #[strum(to_string = "… one caller, median µs")]
    OneCallerOnSqlite,
    #[strum(to_string = "`GET /api/v1/policies` a second on 256 connections, counted in memory")]
    ApiInMemory,
    #[strum(to_string = "… counted in SQLite")]
    ApiOnSqlite,
    #[strum(to_string = "… a known browser's slowest sign-in meanwhile, s")]
    SignInOnSqlite,
    #[strum(to_string = "Seconds to build the demo from cold, beside the first release")]
    ColdBuild,
}

/// A result is `None` if its part was not run.
#[rustfmt::skip]
pub fn ratios(median: impl Fn(Figure, Who) -> Option<f64>) -> Vec<(String, Option<f64>)> {
    use Figure::*;
    let ours = |figure| median(figure, Who::Ours);
    let to_ours = |a, b| Some(ours(a)? / ours(b)?);
    let to_peer = |a, b| Some(ours(a)? / median(b, Who::Peer)?);
    let window = |case| Calls(Algorithm::Window, case);
    let named = [
        ("Decisions a second, to rate-limiter-flexible", to_peer(Decisions, Decisions)),
        ("… to limitador's Redis store", to_peer(Decisions, Limitador)),
        ("… to limitador's cached store", to_peer(Decisions, CachedLimitador)),
        ("… to the bare `INCR` ceiling", to_peer(Decisions, Ceiling)),
        ("A smooth rate, to the fixed window", to_ours(Calls(Algorithm::Smooth, Case::Plain), window(Case::Plain))),
        ("`limit_locally`, to rate-limiter-flexible with insurance", to_peer(window(Case::LimitLocally), Insured)),
        ("A guard's reserve and settle, to the fixed window", to_ours(Guard, window(Case::Plain))),
        ("Taking and freeing a place, to the fixed window", to_ours(InFlight, window(Case::Plain))),
        ("A calendar month, to the fixed window", to_ours(Calendar, window(Case::Plain))),
        ("Two stacked limits, to the fixed window", to_ours(Stacked, window(Case::Plain))),
        ("A Cluster with 3 buckets, to one server", to_ours(ThreeBuckets, Decisions)),
        ("… with 12 buckets", to_ours(TwelveBuckets, Decisions)),
        ("… without buckets", to_ours(Cluster, Decisions)),
        ("1,000,000 keys, to 100,000", to_ours(MillionKeys, Decisions)),
        ("Redis CPU on Cluster with 3 buckets, to one server", to_ours(ThreeBucketsCpu, RedisCpu)),
        ("One caller's time, to rate-limiter-flexible", to_peer(OneCaller, OneCaller)),
        ("Memory store's time, to governor", to_peer(InMemory, InMemory)),
        ("… on two threads", to_peer(InMemoryOnTwoThreads, InMemoryOnTwoThreads)),
        ("… on one, with the keys shuffled", to_peer(InMemoryShuffled, InMemoryShuffled)),
        ("Requests a second with no Redis, to tower-governor", to_peer(Layer, Layer)),
        ("Requests a second, to Express in one process", to_peer(Http, Http)),
        ("… to Express on every core", to_peer(Http, ExpressOnEveryCore)),
        ("Calls with a token, to calls without", to_ours(WithToken, Http)),
        ("… on PostgreSQL", to_ours(WithTokenOnPostgres, Http)),
        ("API calls during a sign-in flood, to without", to_ours(DuringSignIns, Http)),
        ("API calls with 100,000 overrides, to none", to_ours(WithOverrides, WithoutOverrides)),
        ("Decisions on PostgreSQL, to rate-limiter-flexible", to_peer(OnPostgres, OnPostgres)),
        ("… on one key, from two instances", to_peer(HotKeyOnPostgres, HotKeyOnPostgres)),
        ("1,000,000 keys on PostgreSQL, to 100,000", to_ours(MillionKeysOnPostgres, OnPostgres)),
        ("… the memory", to_ours(MemoryWithAMillionKeys, MemoryOnPostgres)),
        ("1,000,000 keys on SQLite, to 100,000", to_ours(MillionKeysOnSqlite, OnSqlite)),
        ("API calls on SQLite, to those in memory", to_ours(ApiOnSqlite, ApiInMemory)),
        ("A cold build of the demo, to the first release's", to_peer(ColdBuild, ColdBuild)),
    ];
    let mut ratios: Vec<_> = named.into_iter().map(|(label, result)| (label.into(), result)).collect();
    for algorithm in [Algorithm::Window, Algorithm::Smooth] {
        for case in Case::BEYOND_PLAIN {
            let speed = to_ours(Calls(algorithm, case), Calls(algorithm, Case::Plain));
            let cpu = to_ours(CallsCpu(algorithm, case), CallsCpu(algorithm, Case::Plain));
            ratios.push((format!("{algorithm}, {case}, to the baseline"), speed));
            ratios.push(("… Redis CPU".into(), cpu));
        }
    }
    ratios
}
