//! The only parts that run in the browser. The server renders their first state.

mod copy;
mod countdown;
pub mod lab;
mod meter;
mod timer;

pub use copy::CopyButton;
pub use countdown::Countdown;
pub use lab::Lab;
pub use meter::{Budget, Call, EXPECTED_USER, Meter};
