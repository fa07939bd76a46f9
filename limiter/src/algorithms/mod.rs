//! The ways of counting. Each folder holds one, in three files:
//!
//! | File | Holds |
//! |---|---|
//! | `mod.rs` | the rule, which implements [`Algorithm`](crate::rules::Algorithm) |
//! | `wire.rs` | the form of its records in Redis, which implements [`Wire`](crate::rules::Wire) |
//! | `decide.lua` | the script that changes a record in Redis as the rule would |
//!
//! A script applies the call, but returns no verdict. It returns the value that it found, and the rule
//! works the answer out from that. Lua formats numbers slowly, and this way a refusal formats none.
//! `tests/lua.rs` checks that each script stores what its rule computes.

mod gcra;
mod lockout;
mod periods;
mod places;
mod rows;
mod window;

pub(crate) use self::{
    gcra::Gcra, lockout::Lockout, periods::Periods, places::Places, window::Window,
};
