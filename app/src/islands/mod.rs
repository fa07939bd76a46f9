//! The islands: the components that run in the browser. The server renders their initial HTML.

mod copy;
mod countdown;
mod meter;
mod timer;

pub use copy::CopyButton;
pub use countdown::Countdown;
pub use meter::{ApiMeter, Meter};
