//! Loads what a released version stored, as if it had stored it a moment ago.

use std::{io, time::SystemTime};

use crate::Redis;

/// Sets a key to bytes that are given in hex. If they are a packed bucket, it first adds `ARGV[3]`
/// milliseconds to the bucket's three times.
const SET_PACKED_BUCKET: &str = "
local bytes = ARGV[1]:gsub('..', function(hex) return string.char(tonumber(hex, 16)) end)
local began, at, middle, expires = struct.unpack('<xddc40d', bytes)
local age = tonumber(ARGV[3])
bytes = struct.pack('<c1ddc40d', 'b', began + age * 1000, at + age * 1000, middle, expires + age)
return redis.call('SET', KEYS[1], bytes, 'PXAT', ARGV[2])";

/// The time since a fixture was made, which is added to every time in it.
#[derive(Clone, Copy, Debug)]
pub struct Age {
    millis: u64,
}

impl Age {
    /// `made_at` is in milliseconds since the Unix epoch.
    pub fn since(made_at: u64) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { millis: now.as_millis() as u64 - made_at }
    }

    /// Moves every time in `text` forward. A number of 13 digits is a time in milliseconds, one of
    /// 16 is in microseconds, and one of 19 is a block in the format `w1`.
    pub fn add_to(self, text: &str) -> String {
        let is_separator = |c: char| " ,:()}\n".contains(c);
        let words = text.split_inclusive(is_separator).map(|word| {
            let digits = word.trim_end_matches(is_separator);
            let time = match (digits.parse::<u64>(), digits.len()) {
                (Ok(time), 13) => time + self.millis,
                (Ok(time), 16) => time + self.millis * 1000,
                (Ok(time), 19) => time + self.millis * 1_000_000,
                _ => return word.into(),
            };
            word.replace(digits, &time.to_string())
        });
        words.collect()
    }

    /// Stores each line of `keys`, which is a name, an expiry and a value. A value that starts with
    /// `0x` is a packed bucket in hex.
    pub async fn load(self, keys: &str, redis: &Redis) -> io::Result<()> {
        for line in self.add_to(keys).lines() {
            let [key, expiry, value] = line.split(' ').collect::<Vec<_>>()[..] else {
                return Err(io::Error::other(format!("not a key, an expiry and a value: {line}")));
            };
            let age = self.millis.to_string();
            let command = match value.strip_prefix("0x") {
                Some(hex) => vec!["EVAL", SET_PACKED_BUCKET, "1", key, hex, expiry, &age],
                None => vec!["SET", key, value, "PXAT", expiry],
            };
            redis.expect_ok(&command).await?;
        }
        Ok(())
    }
}
