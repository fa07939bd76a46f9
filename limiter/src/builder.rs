use std::{
    num::{NonZeroU8, NonZeroU32},
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::{
    ConfigError, Limiter, Observer,
    background::{Background, start_thread},
    clock::Clock,
    counter::Counters,
    duration::in_range,
    lock_log::LockLog,
    policy::check_name,
    redis::{KeyNames, Redis},
    report::Reporter,
    shared::{Backend, Shared},
};

/// Sets up a [`Limiter`]. Not `Debug`, since a URL may hold a password.
#[must_use]
pub struct Builder {
    redis: Option<String>,
    ca_file: Option<PathBuf>,
    timeout: Duration,
    database: Option<String>,
    database_timeout: Duration,
    database_namespace: Option<String>,
    namespace: String,
    buckets: Option<NonZeroU8>,
    instance: String,
    instances: Option<NonZeroU32>,
    max_local_keys: usize,
    observer: Option<Box<dyn Observer>>,
    pub(crate) system_time: SystemTime,
    pub(crate) hold_jobs_for: Duration,
}

impl Limiter {
    /// Starts with no shared store, and the defaults that [`Builder`] lists.
    pub fn builder() -> Builder {
        Builder {
            redis: None,
            ca_file: None,
            timeout: Duration::from_millis(250),
            database: None,
            database_timeout: Duration::from_secs(2),
            database_namespace: None,
            namespace: "limiter".into(),
            buckets: None,
            instance: format!("pid-{}", std::process::id()),
            instances: None,
            max_local_keys: 100_000,
            observer: None,
            system_time: SystemTime::now(),
            hold_jobs_for: Duration::from_secs(20),
        }
    }
}

impl Builder {
    /// Shares counts through Redis 6.2 or later, or Valkey.
    ///
    /// | Deployment | URL |
    /// |---|---|
    /// | one server | `redis://user:password@host:6379/0` |
    /// | Sentinel | `redis-sentinel://:password@s1:26379/0?node=s2:26379&sentinelServiceName=main&sentinelPassword=secret` |
    /// | Cluster | `redis-cluster://n1:7000?node=n2:7001` |
    ///
    /// Write `rediss` for TLS, and `valkey` for `redis` if you like. A plain URL that leads to a
    /// Cluster is used as one. A password must be percent-encoded, as in `%23` for `#`. The
    /// sentinels' login can also have a `sentinelUsername`. Any other option is refused.
    pub fn redis(mut self, url: impl Into<String>) -> Self {
        self.redis = Some(url.into());
        self
    }

    /// A PEM file of the authorities that TLS to Redis trusts, in place of the system's. It may also
    /// hold the server's own certificate.
    pub fn ca_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.ca_file = Some(file.into());
        self
    }

    /// The longest that Redis may take over a call. The default is 250 ms. Time in which this process
    /// was too busy to run, or was paused, does not count.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Gives the limiter a database: `postgres://user:password@host/name` with the feature `postgres`, or
    /// `sqlite://FILE` with the feature `sqlite`. Every lock, block and unlock is recorded there, and
    /// policies can [count there](crate::Policy::with_store).
    ///
    /// The limiter opens up to three connections, and makes and migrates its own tables. A SQLite file is
    /// made if it is missing, and is put into WAL mode.
    ///
    /// A PostgreSQL that is not on loopback or a Unix socket must have verified TLS, unless the URL has an
    /// `sslmode` such as `require` or `disable`. The authority in an `sslrootcert` is trusted beside the
    /// system's, and the host's name is then always checked.
    pub fn database(mut self, url: impl Into<String>) -> Self {
        self.database = Some(url.into());
        self
    }

    /// As [`timeout`](Self::timeout), for the database. The default is 2 s, since a slow commit is no outage.
    pub fn database_timeout(mut self, timeout: Duration) -> Self {
        self.database_timeout = timeout;
        self
    }

    /// What the names of the limiter's Redis keys and tables start with. The default is `limiter`. Limiters
    /// with different namespaces can share a Redis or a database, and count apart.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = namespace.into();
        self
    }

    /// The [namespace](Self::namespace) of the tables, if it differs from that of the Redis keys.
    pub fn database_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.database_namespace = Some(namespace.into());
        self
    }

    /// Puts the keys into this many slots of a Cluster or another sharded service, so that waiting
    /// decisions can share a call as they do on one server. Choose a small multiple of the number of shards.
    /// Each bucket gets calls of its own, so on one server this gains nothing.
    ///
    /// It renames every key. Setting or changing it starts all counts afresh, and processes that
    /// disagree about it count apart.
    pub fn cluster_buckets(mut self, buckets: NonZeroU8) -> Self {
        self.buckets = Some(buckets);
        self
    }

    /// What events call this process. The default is its process id.
    pub fn instance(mut self, name: impl Into<String>) -> Self {
        self.instance = name.into();
        self
    }

    /// How many processes share the limits, for [`Outage::Share`](crate::Outage::Share).
    pub fn instances(mut self, instances: NonZeroU32) -> Self {
        self.instances = Some(instances);
        self
    }

    /// How many keys each policy keeps in memory. The default is 100,000. Keys with locks have room of
    /// their own, ten times as large.
    ///
    /// When the memory is full, the eighth with the smallest counts is dropped, and
    /// [`Event::StoreDegraded`](crate::Event::StoreDegraded) reports any that the store lacks. A running lock
    /// is never dropped.
    pub fn max_local_keys(mut self, keys: usize) -> Self {
        self.max_local_keys = keys;
        self
    }

    /// Hears of events, decisions and calls to the stores. Events are logged either way.
    pub fn observer(mut self, observer: impl Observer) -> Self {
        self.observer = Some(Box::new(observer));
        self
    }

    /// Starts the limiter. It needs a Tokio runtime now, but can outlive that runtime. It never waits
    /// for a store: one that is absent now is an outage like any other.
    pub fn start(mut self) -> Result<Limiter, ConfigError> {
        check_name(&self.namespace)?;
        in_range(self.timeout)?;
        let runtime = Handle::try_current().map_err(|e| ConfigError::Runtime(e.to_string()))?;

        let stop = CancellationToken::new();
        let stop_when_dropped = stop.clone().drop_guard();
        let reporter = Arc::new(Reporter::new(self.instance.clone(), self.observer.take()));
        let redis = self.redis.as_ref().map(|url| self.start_redis(url, &reporter, &stop));
        let redis = redis.transpose()?;
        let counters = Counters::default();
        let start_database = |url: &String| self.start_database(url, &counters, &reporter, &stop);
        let (database, lock_log) = self.database.as_ref().map(start_database).transpose()?.unzip();
        reporter.start(&runtime, stop);

        let any_backend = redis.as_ref().map(|(_, backend)| backend).or(database.as_ref());
        let shared = Arc::new(Shared {
            background: Background::new(any_backend.map(|backend| backend.thread.clone())),
            redis,
            database,
            lock_log,
            own_clock: self.new_clock(),
            reporter,
            max_local_keys: self.max_local_keys,
            instances: self.instances,
            hold_jobs_for: self.hold_jobs_for,
            stop: stop_when_dropped,
        });
        Ok(Limiter { shared, counters })
    }

    fn start_redis(
        &self,
        url: &str,
        reporter: &Arc<Reporter>,
        stop: &CancellationToken,
    ) -> Result<(Arc<Redis>, Backend), ConfigError> {
        let (thread, clock) = (start_thread("limiter-redis", stop.clone())?, self.new_clock());
        let redis = Redis::start(
            url,
            self.ca_file.as_deref(),
            KeyNames::new(self.namespace.clone(), self.buckets),
            self.timeout,
            Arc::clone(&clock),
            Arc::clone(reporter),
            thread.clone(),
        )?;
        Ok((Arc::clone(&redis), Backend::start(redis, clock, thread, reporter)))
    }

    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    fn start_database(
        &self,
        url: &str,
        counters: &Counters,
        reporter: &Arc<Reporter>,
        stop: &CancellationToken,
    ) -> Result<(Backend, Arc<LockLog>), ConfigError> {
        let namespace = self.database_namespace.as_ref().unwrap_or(&self.namespace);
        check_name(namespace)?;
        let timeout = in_range(self.database_timeout)?;
        let (thread, clock) = (start_thread("limiter-database", stop.clone())?, self.new_clock());
        let database = crate::database::Database::start(
            url,
            namespace,
            timeout,
            Arc::clone(&clock),
            Arc::clone(reporter),
            thread.clone(),
        )?;
        let counters = counters.clone();
        let import = Box::new(move |record: &_| counters.import(record));
        let log =
            LockLog::start(database.clone(), import, Arc::clone(reporter), timeout, thread.clone());
        Ok((Backend::start(database, clock, thread, reporter), log))
    }

    #[cfg(not(any(feature = "postgres", feature = "sqlite")))]
    fn start_database(
        &self,
        url: &str,
        _: &Counters,
        _: &Arc<Reporter>,
        _: &CancellationToken,
    ) -> Result<(Backend, Arc<LockLog>), ConfigError> {
        Err(ConfigError::Feature(if url.contains("sqlite:") { "sqlite" } else { "postgres" }))
    }

    fn new_clock(&self) -> Arc<Clock> {
        Arc::new(Clock::starting_at(self.system_time))
    }
}
