//! Whom a `rediss://` connection trusts, and under which name.

use std::path::Path;

use fred::{prelude::Config, types::config::Server};

use crate::{CaFile, ConfigError};

/// Trusts the certificates in `file`, in place of the system's.
pub(super) fn trust(config: &mut Config, file: &Path) -> Result<(), ConfigError> {
    let no_tls = || ConfigError::CaFile("the URL does not start with rediss".into());
    let tls = config.tls.as_mut().ok_or_else(no_tls)?;
    tls.connector = CaFile::read(file)?.client()?.with_no_client_auth().into();
    Ok(())
}

/// Has the server's certificate verified against `name`.
pub(super) fn verify_as(server: &mut Server, name: &str) {
    server.tls_server_name = Some(name.into());
}
