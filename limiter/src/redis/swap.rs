use bytes::BufMut;

use super::Arguments;
use crate::rules::Stored;

/// What `swap.lua` is to do with one key. It knows nothing of records, so it serves every algorithm.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Swap {
    Read,
    IfUnchanged { expected: Stored, new: Stored },
    Force { new: Stored },
}

impl Swap {
    pub const SCRIPT: &str = include_str!("swap.lua");
}

impl Arguments for Swap {
    fn pack(&self, packed: &mut Vec<u8>) {
        let nothing = Stored::default();
        let (mode, expected, new) = match self {
            Self::Read => ("read", &nothing, &nothing),
            Self::IfUnchanged { expected, new } => ("if_unchanged", expected, new),
            Self::Force { new } => ("force", &nothing, new),
        };
        packed.put_slice(mode.as_bytes());
        packed.put_u8(0);
        for stored in [expected, new] {
            packed.put_u32_le(stored.value.len() as u32);
            packed.put_slice(&stored.value);
            packed.put_f64_le(stored.expires as f64);
        }
    }
}
