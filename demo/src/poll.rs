//! The server function from which the lab's island gets its state.

use leptos::{prelude::*, server_fn::codec::GetUrl};

use crate::state::LabState;

#[server(prefix = "/lab", endpoint = "state", input = GetUrl)]
pub async fn poll_lab() -> Result<LabState, ServerFnError> {
    let lab = use_context::<std::sync::Arc<crate::lab::LazyLab>>();
    let lab = lab.ok_or_else(|| ServerFnError::new("The lab was not provided as context."))?;
    lab.state().await.map_err(|error| ServerFnError::new(format!("{error:#}")))
}
