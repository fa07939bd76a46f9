/// What a Redis says of itself. A server that keeps its `INFO` to itself works all the same.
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
    /// All from `INFO`, as hosted servers forbid `CONFIG`.
    pub(super) fn parse(info: &str) -> Self {
        let field = |name: &str| info.lines().find_map(|line| line.strip_prefix(name));
        Self {
            version: field("redis_version:").map(Into::into),
            is_cluster: field("cluster_enabled:") == Some("1"),
            evicts: field("maxmemory_policy:")
                .filter(|policy| *policy != "noeviction")
                .map(Into::into),
        }
    }

    pub(super) fn is_older_than(&self, major: u32, minor: u32) -> bool {
        let mut numbers = self
            .version
            .iter()
            .flat_map(|version| version.split('.'))
            .map_while(|n| n.parse().ok());
        numbers.next().zip(numbers.next()).is_some_and(|version| version < (major, minor))
    }
}
