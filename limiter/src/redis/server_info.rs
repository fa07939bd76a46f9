/// What a Redis says of itself. The fields are empty if it forbids `INFO`, which is no fault.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerInfo {
    /// The version of Redis that it is, or is compatible with.
    pub version: Option<String>,
    /// Whether it is a node of a Cluster.
    pub is_cluster: bool,
    /// Its `maxmemory-policy`, if that evicts keys.
    pub evicts: Option<String>,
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
        }
    }

    pub(super) fn is_older_than(&self, major: u32, minor: u32) -> bool {
        let version = self.version.as_deref().unwrap_or_default();
        let mut numbers = version.split('.').map_while(|number| number.parse().ok());
        numbers.next().zip(numbers.next()).is_some_and(|version| version < (major, minor))
    }
}
