/// What a Redis says of itself. Most fields are empty if it forbids `INFO`, which is no fault.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerInfo {
    /// The version of Redis that it is, or is compatible with.
    pub version: Option<String>,
    /// Whether it is a node of a Cluster.
    pub is_cluster: bool,
    /// Its `maxmemory-policy`, if that evicts keys.
    pub evicts: Option<String>,
    /// Whether it spreads keys over several servers, so that different keys can share a call only with
    /// [buckets](crate::Builder::cluster_buckets). That is so on Cluster, and on sharded services and
    /// proxies that look like one server.
    pub is_sharded: bool,
    /// Whether it ignores hash tags, and spreads even the keys of one bucket. Buckets then make it no
    /// faster. It is `false` if no buckets are set.
    pub splits_buckets: bool,
    /// Whether it is a Cluster that refuses every key while any slot has no primary. It is `false` if
    /// `CONFIG GET` is forbidden.
    pub requires_full_coverage: bool,
    /// Whether it is a Cluster whose ACL lacks `ASKING`. Keys that have left a slot which is still
    /// moving then use their outage mode.
    pub forbids_asking: bool,
    /// Whether it refuses `SCAN`. The counts and locks that an earlier release stored in it then cannot
    /// be moved to today's format.
    pub forbids_scan: bool,
}

impl ServerInfo {
    /// Reads the reply to `INFO`. `CONFIG` would say more, but hosted servers forbid it.
    pub(super) fn parse(info: &str) -> Self {
        let field = |name: &str| info.lines().find_map(|line| line.strip_prefix(name));
        let evicts = field("maxmemory_policy:").filter(|policy| *policy != "noeviction");
        Self {
            version: field("redis_version:").map(Into::into),
            is_cluster: field("cluster_enabled:") == Some("1"),
            evicts: evicts.map(Into::into),
            ..Self::default()
        }
    }

    /// Keeps whatever is worth a warning on either of two shards.
    pub(super) fn combine(self, other: Self) -> Self {
        Self {
            evicts: self.evicts.or(other.evicts),
            requires_full_coverage: self.requires_full_coverage || other.requires_full_coverage,
            forbids_asking: self.forbids_asking || other.forbids_asking,
            forbids_scan: self.forbids_scan || other.forbids_scan,
            ..self
        }
    }

    pub(super) fn is_older_than(&self, major: u32, minor: u32) -> bool {
        let version = self.version.as_deref().unwrap_or_default();
        let mut numbers = version.split('.').map_while(|number| number.parse().ok());
        numbers.next().zip(numbers.next()).is_some_and(|version| version < (major, minor))
    }
}
