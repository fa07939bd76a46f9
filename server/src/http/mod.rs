//! What the pages and the API share: middleware, errors, cookies and extractors.

pub mod admission;
pub mod body;
pub mod cookies;
mod extract;
mod listen;
mod problem;
pub mod request_id;

pub use self::{
    extract::{Form, Json, Path, Query, current_session},
    listen::{bind, serve},
    problem::Problem,
};
