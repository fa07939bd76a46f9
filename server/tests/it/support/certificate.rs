use std::{fs, path::PathBuf, process::Command};

use chaos::Setup;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, date_time_ymd};
use tempfile::TempDir;

/// A new certificate and its key, in files.
pub struct Certificate {
    pub file: PathBuf,
    pub key: PathBuf,
    _folder: TempDir,
}

impl Certificate {
    /// Self-signed, for `host`.
    pub fn new(host: &str) -> Self {
        let made = rcgen::generate_simple_self_signed([host.into()]).unwrap();
        Self::save(&made.cert, &made.signing_key)
    }

    /// As most guides make one: marked as an authority, and with the host only as its common name.
    pub fn from_openssl() -> Self {
        let folder = TempDir::new().unwrap();
        let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=server -keyout key -out crt";
        let made = Command::new("openssl").args(request.split(' ')).current_dir(&folder).output();
        assert!(made.expect("`./dev test` installs OpenSSL").status.success());
        Self { file: folder.path().join("crt"), key: folder.path().join("key"), _folder: folder }
    }

    /// Like the one [from OpenSSL](Self::from_openssl), but past its last day.
    pub fn expired() -> Self {
        let mut fields = CertificateParams::default();
        fields.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        fields.not_after = date_time_ymd(2001, 1, 1);
        let key = KeyPair::generate().unwrap();
        Self::save(&fields.self_signed(&key).unwrap(), &key)
    }

    /// A private authority, and a certificate for `host` that it has signed.
    pub fn with_authority(host: &str) -> (Self, Self) {
        let mut fields = CertificateParams::default();
        fields.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        fields.distinguished_name.push(DnType::CommonName, "A private authority");
        let (authority_key, key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
        let authority = Self::save(&fields.self_signed(&authority_key).unwrap(), &authority_key);
        let issuer = Issuer::new(fields, authority_key);
        let signed = CertificateParams::new([host.into()]).unwrap().signed_by(&key, &issuer);
        (authority, Self::save(&signed.unwrap(), &key))
    }

    fn save(certificate: &rcgen::Certificate, key_pair: &KeyPair) -> Self {
        let folder = TempDir::new().unwrap();
        let (file, key) = (folder.path().join("crt"), folder.path().join("key"));
        fs::write(&file, certificate.pem()).unwrap();
        fs::write(&key, key_pair.serialize_pem()).unwrap();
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
