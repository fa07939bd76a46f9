//! What the pages and the API share: middleware, errors, cookies and extractors.

pub mod body;
pub mod cookies;
pub mod entrance;
mod extract;
mod listen;
mod problem;
mod request_id;

pub use self::{
    extract::{Form, Json, Path, Query, current_session, identify_form},
    listen::{bind, serve},
    problem::Problem,
};
