//! What an instance keeps for itself. Everything here has a fixed cap.

mod records;
mod refusals;
mod table;
mod windows;

use self::table::Table;
pub(crate) use self::{records::Records, refusals::Refusals, windows::Windows};
