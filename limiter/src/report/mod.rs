//! Tells the log and the [`Observer`] what happens, without letting a flood become a log flood.

mod event;
mod observer;
mod registration;
mod reporter;
mod violations;

pub use self::{
    event::{Event, Fallbacks},
    observer::{Observer, Outcome},
};
pub(crate) use self::{registration::Registration, reporter::Reporter};
