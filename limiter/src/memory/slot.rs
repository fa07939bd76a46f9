//! How an [`Entry`] is kept in the table.
//!
//! The usual key has one window and nothing else. That is kept beside the key's id, with no pointer to
//! follow, so a decision reads little memory.

use super::entry::Entry;
use crate::rules::{Answer, Call, Millis, Moment, Record, Rules, Window};

#[derive(Debug)]
pub(super) enum Slot {
    OneWindow(OneWindow),
    Other(Box<Entry>),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct OneWindow {
    began: Millis,
    ends: Millis,
    spent: u32,
    refunded: u32,
    read_at: Moment,
}

impl Slot {
    pub fn new(entry: Entry) -> Self {
        OneWindow::of(&entry).map_or_else(|| Self::Other(Box::new(entry)), Self::OneWindow)
    }

    /// See [`Window::try_to_spend`].
    pub fn try_to_spend(&mut self, call: &Call, rules: &Rules, now: Moment) -> Option<Answer> {
        let Self::OneWindow(small) = self else { return None };
        let mut window = small.window();
        let answer = window.try_to_spend(call, rules, now)?;
        small.spent = window.spent.try_into().ok()?;
        Some(answer)
    }

    /// The same, on the record that the store `found` at the time `now`, which then becomes the copy. It is
    /// `None` unless that record is one window too, and has all that the copy has.
    pub fn try_to_follow(
        &mut self,
        found: &Record,
        call: &Call,
        rules: &Rules,
        now: Moment,
    ) -> Option<Answer> {
        let Self::OneWindow(copy) = *self else { return None };
        if now < copy.read_at || found.counts.windows.lack(&copy.window()) {
            return None;
        }
        let mut new = Self::OneWindow(OneWindow::of_a_record(found, now)?);
        let answer = new.try_to_spend(call, rules, now)?;
        *self = new;
        Some(answer)
    }

    pub fn read<T>(&self, read: impl FnOnce(&Entry) -> T) -> T {
        match self {
            Self::OneWindow(small) => read(&small.to_entry()),
            Self::Other(entry) => read(entry),
        }
    }

    pub fn change<T>(&mut self, change: impl FnOnce(&mut Entry) -> T) -> T {
        match self {
            Self::OneWindow(small) => {
                let mut entry = small.to_entry();
                let result = change(&mut entry);
                *self = Self::new(entry);
                result
            }
            Self::Other(entry) => {
                let result = change(entry);
                if let Some(small) = OneWindow::of(entry) {
                    *self = Self::OneWindow(small);
                }
                result
            }
        }
    }
}

impl OneWindow {
    /// `None` if the entry has more than this can hold.
    fn of(entry: &Entry) -> Option<Self> {
        let Entry { record, read_at, store_lacks_something: false, outage: None } = entry else {
            return None;
        };
        Self::of_a_record(record, *read_at)
    }

    fn of_a_record(Record { counts, holds, locks, .. }: &Record, read_at: Moment) -> Option<Self> {
        let ([window], [], []) = (&counts.windows.0[..], &counts.buckets.0[..], &holds.0[..])
        else {
            return None;
        };
        let Window { began, ends, spent, refunded } = *window;
        let (spent, refunded) = (spent.try_into().ok()?, refunded.try_into().ok()?);
        locks.is_empty().then_some(Self { began, ends, spent, refunded, read_at })
    }

    fn window(self) -> Window {
        let Self { began, ends, spent, refunded, .. } = self;
        Window { began, ends, spent: spent.into(), refunded: refunded.into() }
    }

    fn to_entry(self) -> Entry {
        let mut entry = Entry { read_at: self.read_at, ..Entry::default() };
        entry.record.counts.windows.0.push(self.window());
        entry
    }
}
