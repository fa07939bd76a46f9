use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Time;

/// A row's id: a UUIDv7, so ids sort by age.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, sqlx::Type)]
#[serde(from = "Uuid")]
#[sqlx(transparent)]
pub struct Id(String);

impl Id {
    pub fn generate() -> Self {
        Uuid::now_v7().into()
    }

    pub fn parse(text: &str) -> Option<Self> {
        Uuid::try_parse(text).ok().map(Self::from)
    }

    /// An id that sorts after all others. Listing the rows before it gives the first page.
    pub fn last() -> Self {
        Uuid::max().into()
    }

    pub fn created_at(&self) -> Time {
        let timestamp = Uuid::try_parse(&self.0).ok().and_then(|id| id.get_timestamp());
        let (seconds, nanos) = timestamp.map_or((0, 0), |timestamp| timestamp.to_unix());
        Time::EPOCH + Duration::new(seconds, nanos)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<Uuid> for Id {
    fn from(id: Uuid) -> Self {
        Self(id.to_string())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Truncates `rows`, which are sorted newest first, to a page of `size`. Callers fetch one extra
/// row. If it is there, this also returns the id of the page's last row, to fetch the next page
/// with.
pub fn page<T>(mut rows: Vec<T>, size: u8, id: fn(&T) -> &Id) -> (Vec<T>, Option<Id>) {
    let has_more = rows.len() > size.into();
    rows.truncate(size.into());
    let next = rows.last().filter(|_| has_more).map(|last| id(last).clone());
    (rows, next)
}
