//! The ways of counting. Each folder holds one: its state, its pure step, its merge, its form in
//! Redis and its Lua twin. To add one, implement [`Algorithm`](crate::rules::Algorithm) in a new
//! folder and list it below.

pub(crate) mod gcra;
pub(crate) mod lockout;
pub(crate) mod window;

use crate::memory::{Memory, Setup};

/// A quota has all of these. The rate of each call picks one.
pub(crate) fn of_a_quota(setup: &Setup) -> Vec<Box<dyn Memory>> {
    vec![setup.memory::<window::Window>(), setup.memory::<gcra::Gcra>()]
}

pub(crate) fn of_a_guard(setup: &Setup) -> Vec<Box<dyn Memory>> {
    vec![setup.memory::<lockout::Lockout>()]
}
