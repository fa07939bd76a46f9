//! What the pages and the API share: middleware, errors, cookies and extractors.

pub mod body;
mod connections;
pub mod cookies;
mod extract;
mod fair_pool;
mod listen;
pub mod load_shedder;
mod problem;
mod request_id;

pub use self::{
    extract::{Form, Json, Once, Path, Query, current_session, identify_form},
    listen::{bind, serve},
    problem::Problem,
};
