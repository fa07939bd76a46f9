use std::{fs, path::PathBuf};

use chaos::Setup;
use tempfile::TempDir;

/// A new self-signed certificate and its key, in files.
pub struct Certificate {
    pub file: PathBuf,
    pub key: PathBuf,
    _folder: TempDir,
}

impl Certificate {
    pub fn new(host: &str) -> Self {
        let (made, folder) =
            (rcgen::generate_simple_self_signed([host.into()]).unwrap(), TempDir::new().unwrap());
        let (file, key) = (folder.path().join("crt"), folder.path().join("key"));
        fs::write(&file, made.cert.pem()).unwrap();
        fs::write(&key, made.signing_key.serialize_pem()).unwrap();
        Self { file, key, _folder: folder }
    }

    pub fn path(&self) -> &str {
        self.file.to_str().unwrap()
    }

    /// A Redis that speaks only TLS, to clients and to other nodes.
    pub fn redis(&self) -> Setup {
        let between_nodes =
            format!("tls-ca-cert-file {:?}\ntls-cluster yes\ntls-replication yes", self.file);
        Setup::default().tls(&self.file, &self.key).config(between_nodes)
    }
}
