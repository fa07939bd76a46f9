//! A stored form for a count that is a list of rows, each of `N` numbers. A script reads it much faster
//! than JSON. The value has three parts:
//!
//! 1. how many bytes the rows take, as a little-endian `u32`;
//! 2. the rows, as little-endian doubles;
//! 3. the key's [`Locks`] as JSON, or nothing if it has none.

use bytes::BufMut;

use crate::rules::{Locks, Millis, Stored};

pub(super) fn encode<const N: usize>(
    rows: impl ExactSizeIterator<Item = [u64; N]>,
    locks: &Locks,
    expires: Millis,
) -> Stored {
    let mut value = Vec::new();
    value.put_u32_le((rows.len() * N * size_of::<f64>()) as u32);
    rows.flatten().for_each(|number| value.put_f64_le(number as f64));
    if !locks.is_empty() {
        value.put_slice(&Stored::json(locks, expires).value);
    }
    Stored { value: value.into(), expires }
}

/// `None` if the value is not of this form.
pub(super) fn decode<const N: usize>(
    stored: &Stored,
) -> Option<(impl Iterator<Item = [u64; N]>, Locks)> {
    let (length, rest) = stored.value.split_first_chunk()?;
    let (rows, json) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let (doubles, _) = rows.as_chunks();
    let (rows, _) = doubles.as_chunks::<N>();
    let rows = rows.iter().map(|row| row.map(|double| f64::from_le_bytes(double) as u64));
    let locks =
        if json.is_empty() { Locks::default() } else { serde_json::from_slice(json).ok()? };
    Some((rows, locks))
}
