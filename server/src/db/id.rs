use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// A row's id: a UUIDv7, so ids sort by age.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, sqlx::Type)]
#[serde(from = "Uuid")]
#[sqlx(transparent)]
pub struct Id(String);

impl Id {
    pub fn generate() -> Self {
        Uuid::now_v7().into()
    }

    /// After every other.
    pub fn last() -> Self {
        Uuid::max().into()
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

/// Cuts rows, newest first, down to a page of `size`. With one more than that, it also gives the id
/// before which the next page starts.
pub fn page<T>(mut rows: Vec<T>, size: u8, id: fn(&T) -> &Id) -> (Vec<T>, Option<Id>) {
    let has_more = rows.len() > size.into();
    rows.truncate(size.into());
    let next = rows.last().filter(|_| has_more).map(|last| id(last).clone());
    (rows, next)
}
