use std::{
    fmt,
    hash::{Hash, Hasher},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    time::Duration,
};

use compact_str::{CompactString, ToCompactString, format_compact};
use sha2::{Digest, Sha256};

/// Longer keys are hashed, so a cap on the number of keys is a cap on memory.
const LONGEST_ID: usize = 64;

/// Whom a limit is counted for. It displays as the subject that events name. Two keys are equal if
/// they share a count, whatever their labels and marks are.
#[derive(Clone, Debug)]
pub struct Key {
    pub(crate) id: CompactString,
    pub(crate) label: Option<CompactString>,
    pub(crate) mark: Option<Mark>,
}

/// An answer that the program has chosen for a key, in place of the key's count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Exempt,
    BlockedFor(Duration),
}

impl Key {
    /// A key that may appear in a store and in logs as it is, such as a user id.
    pub fn new(id: impl AsRef<str>) -> Self {
        let id = id.as_ref();
        Self {
            id: if id.len() <= LONGEST_ID { id.into() } else { digest(id) },
            label: None,
            mark: None,
        }
    }

    /// A key for personal data: the store gets a hash of `value`, and events get `label`.
    pub fn hashed(value: &str, label: &str) -> Self {
        Self { id: digest(value), label: Some(label.into()), mark: None }
    }

    /// A client address. IPv6 is keyed by its /64, since one subscriber holds all of it. An IPv6
    /// address that only carries an IPv4 client, as in Teredo, 6to4 and NAT64, is keyed as that client.
    pub fn ip(address: IpAddr) -> Self {
        let id = match unwrapped(address) {
            IpAddr::V4(address) => address.to_compact_string(),
            IpAddr::V6(address) => {
                let network = Ipv6Addr::from_bits(address.to_bits() >> 64 << 64);
                format_compact!("{network}/64")
            }
        };
        Self { id, label: None, mark: None }
    }

    /// Returns the key with a mark that exempts it, as for an address on your allow list. Calls with that mark
    /// pass uncounted, even if the key's failures have started a lock. They are still refused by a
    /// [block](crate::Quota::block) that this process knows of, and at a rate that is
    /// [not included](crate::Rate::NOT_INCLUDED).
    ///
    /// The mark is not stored, and the policy's store is not asked. So it works in every outage mode.
    #[must_use]
    pub fn exempt(self) -> Self {
        Self { mark: Some(Mark::Exempt), ..self }
    }

    /// Returns the key with a mark that blocks it, as for an address on your deny list. Calls with that mark
    /// are refused as if the key had a [block](crate::Quota::block) that ends after `time_left`. Like
    /// [`exempt`](Self::exempt), this stores nothing.
    #[must_use]
    pub fn blocked_for(self, time_left: Duration) -> Self {
        Self { mark: Some(Mark::BlockedFor(time_left)), ..self }
    }

    /// Whether it has the mark of [`exempt`](Self::exempt).
    pub fn is_exempt(&self) -> bool {
        self.mark == Some(Mark::Exempt)
    }

    /// What it is stored under: the last part of its Redis key, or of its row's key.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn subject(&self) -> &str {
        self.label.as_ref().unwrap_or(&self.id)
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.id.hash(hasher);
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.subject())
    }
}

/// The IPv4 address that an IPv6 address carries, or else the address itself. ISATAP is left out:
/// its IPv4 address is in the half that a subscriber can choose.
pub(crate) fn unwrapped(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    let (high, low) = match v6.segments() {
        // Teredo, which inverts it.
        [0x2001, 0, .., high, low] => (!high, !low),
        // 6to4.
        [0x2002, high, low, ..] => (high, low),
        // Mapped, translated, and NAT64's well-known and local prefixes.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0, 0, 0, 0, 0xffff, 0, high, low]
        | [0x64, 0xff9b, 0 | 1, 0, 0, 0, high, low] => (high, low),
        // Compatible, which `::1` is not.
        [0, 0, 0, 0, 0, 0, high, low] if high > 0 => (high, low),
        _ => return address,
    };
    Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into()
}

fn digest(value: &str) -> CompactString {
    hex::encode(&Sha256::digest(value)[..16]).into()
}
