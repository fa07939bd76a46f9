//! A record as bytes: the format `r2`. `docs/architecture.md` describes it under "What is stored".
//!
//! After a header come five *sections*. Each is its length in bytes, and then rows of doubles. Lua has
//! no other numbers, and it reads doubles much faster than text.

use bytes::BufMut;

use super::{
    Bucket, Counts, Hold, Id, Locks, Millis, Moment, Record, Window,
    buckets::Buckets,
    holds::Holds,
    idempotency::AppliedCalls,
    locks::{LockSpan, Unlock},
    windows::Windows,
};

/// The first byte of a record.
const VERSION: u8 = 2;

impl Record {
    /// `expires` goes into the header.
    pub fn encode(&self, expires: Millis) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(64);
        bytes.put_u8(VERSION);
        bytes.put_f64_le(expires as f64);
        self.counts.encode(&mut bytes);
        let holds = self.holds.0.iter().map(|hold| [hold.id.0 as f64, hold.lapses as f64]);
        write_section(&mut bytes, holds.collect());
        self.locks.encode(&mut bytes);
        let applied = self.applied.0.iter().map(|(id, at)| [id.0 as f64, at.micros as f64]);
        write_section(&mut bytes, applied.collect());
        bytes
    }

    /// `None` if the bytes are no record.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        // The header also has the record's expiry, which only the store needs.
        let mut rest = bytes.strip_prefix(&[VERSION])?.get(size_of::<f64>()..)?;
        let windows = read_section(&mut rest)?.map(|[began, ends, spent, refunded]| Window {
            began: began as u64,
            ends: ends as u64,
            spent: spent as u64,
            refunded: refunded as u64,
        });
        let buckets = read_section(&mut rest)?.map(read_bucket);
        let holds = read_section(&mut rest)?
            .map(|[id, lapses]| Hold { id: Id(id as u64), lapses: lapses as u64 });
        let locks = read_locks(read_section(&mut rest)?);
        let applied =
            read_section(&mut rest)?.map(|[id, at]| (Id(id as u64), Moment { micros: at as u64 }));
        Some(Self {
            counts: Counts {
                windows: Windows(windows.collect()),
                buckets: Buckets(buckets.collect()),
            },
            holds: Holds(holds.collect()),
            locks,
            applied: AppliedCalls(applied.collect()),
        })
    }
}

impl Counts {
    /// Appends the section of windows, and that of buckets.
    pub fn encode(&self, bytes: &mut Vec<u8>) {
        let windows = self.windows.0.iter().map(|&Window { began, ends, spent, refunded }| {
            [began, ends, spent, refunded].map(|number| number as f64)
        });
        write_section(bytes, windows.collect());
        write_section(bytes, self.buckets.0.iter().map(bucket_row).collect());
    }
}

impl Locks {
    /// Appends their section. An unlock is a row like a lock's, with the step -1.
    pub fn encode(&self, bytes: &mut Vec<u8>) {
        let unlock = self.unlock.map(|Unlock { at, expires }| [at as f64, expires as f64, -1.0]);
        let spans = self.spans.iter().map(|s| [s.began as f64, s.ends as f64, s.step.into()]);
        write_section(bytes, unlock.into_iter().chain(spans).collect());
    }
}

fn read_locks(rows: impl Iterator<Item = [f64; 3]>) -> Locks {
    let mut locks = Locks::default();
    for [began, ends, step] in rows {
        let (began, ends) = (began as u64, ends as u64);
        if step < 0.0 {
            locks.unlock = Some(Unlock { at: began, expires: ends });
        } else {
            locks.spans.push(LockSpan { began, ends, step: step as u32 });
        }
    }
    locks
}

fn read_bucket([began, expires, at, level, refunded, limit, window, burst]: [f64; 8]) -> Bucket {
    Bucket {
        began: began as u64,
        expires: expires as u64,
        at: Moment { micros: at as u64 },
        level,
        refunded,
        limit: limit as u32,
        window: window as u64,
        burst: burst as u32,
    }
}

fn bucket_row(bucket: &Bucket) -> [f64; 8] {
    let Bucket { began, expires, at, level, refunded, limit, window, burst } = *bucket;
    let [began, expires, at, window] = [began, expires, at.micros, window].map(|n| n as f64);
    [began, expires, at, level, refunded, limit.into(), window, burst.into()]
}

/// Takes one section from the front of `bytes`, and returns its rows of `N` numbers.
fn read_section<'a, const N: usize>(
    bytes: &mut &'a [u8],
) -> Option<impl Iterator<Item = [f64; N]> + use<'a, N>> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (section, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    *bytes = rest;
    let (doubles, _) = section.as_chunks();
    let (rows, _) = doubles.as_chunks::<N>();
    Some(rows.iter().map(|row| row.map(f64::from_le_bytes)))
}

fn write_section<const N: usize>(bytes: &mut Vec<u8>, rows: Vec<[f64; N]>) {
    bytes.put_u32_le(size_of_val(rows.as_slice()) as u32);
    rows.into_iter().flatten().for_each(|number| bytes.put_f64_le(number));
}
