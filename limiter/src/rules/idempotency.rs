//! Lets a settlement, a failure or a write-back be sent again after its reply was lost, and count once.
//!
//! Each such call has a random id, and a record keeps the ids of the last few that it applied.

use super::{Id, Moment};

const MOST_REMEMBERED: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IdempotencyKey {
    pub id: Id,
    /// When the call was first sent. It is `None` on that first try.
    pub first_sent: Option<Moment>,
}

impl IdempotencyKey {
    pub fn random() -> Self {
        Self { id: Id::random(), first_sent: None }
    }
}

/// The id of each remembered call, and when it was applied. The oldest comes first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct AppliedCalls(pub Vec<(Id, Moment)>);

impl AppliedCalls {
    /// Remembers the call, and returns true, unless it may have been applied before.
    pub fn insert(&mut self, key: IdempotencyKey, now: Moment) -> bool {
        let is_full = self.0.len() >= MOST_REMEMBERED;
        // If all the remembered calls came after the first try, they may have pushed its id out.
        let may_be_forgotten = is_full && key.first_sent.is_some_and(|sent| sent <= self.0[0].1);
        if may_be_forgotten || self.0.iter().any(|(id, _)| *id == key.id) {
            return false;
        }
        if is_full {
            self.0.remove(0);
        }
        self.0.push((key.id, now));
        true
    }
}
