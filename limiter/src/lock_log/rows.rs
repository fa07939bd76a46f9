//! How a [`LockRecord`] is kept in a row.

use std::time::SystemTime;

use crate::{Key, LockRecord, StoreError, StoreErrorKind, rules::Moment, store::LockRow};

pub(super) fn from_a_record(
    record: &LockRecord,
    target: Option<&Key>,
) -> Result<LockRow, StoreError> {
    let json = serde_json::to_string(record);
    Ok(LockRow {
        policy: record.policy().into(),
        key: column(&record.key()),
        target: target.map(column).unwrap_or_default(),
        record: json.map_err(|error| StoreErrorKind::Other.error(&error.to_string()))?,
        expires_at: timestamp(record.expires_at()),
    })
}

/// `None` if this release cannot read the row.
pub(super) fn to_a_record(row: &LockRow) -> Option<LockRecord> {
    let unreadable =
        |error: &_| tracing::warn!(%error, row.policy, "a recorded lock cannot be read");
    serde_json::from_str(&row.record).inspect_err(unreadable).ok()
}

/// By this machine's clock.
pub(super) fn is_live(row: &LockRow) -> bool {
    row.expires_at > timestamp(SystemTime::now())
}

/// An id is escaped, since it may hold a NUL, which PostgreSQL refuses in text.
pub(super) fn column(key: &Key) -> String {
    key.id().escape_default().to_string()
}

fn timestamp(time: SystemTime) -> i64 {
    Moment::from_system_time(time).millis() as i64
}
