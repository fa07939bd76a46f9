//! The lab's page, and the parts of it that are drawn from the record of requests.
//!
//! Those parts have no buttons, so the server renders them as HTML, and the island only puts that in
//! place. This keeps them out of the WebAssembly, which the application's other pages load too.

mod comparison;
mod layout;
mod picture;
mod requests;
mod table;

pub use self::{
    comparison::{Comparison, Trial, Verdict, comparison_html},
    picture::{Caption, Entry, Outcome, Phrase, Picture, Sender},
    requests::picture_html,
    table::table_html,
};
