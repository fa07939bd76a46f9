use hkdf::Hkdf;
use sha2::{Digest, Sha256};

const BYTES: usize = 20;

/// A value that identifies a session, a known browser, an API token or an emailed link. It does not
/// implement `Debug`, so that it is not logged by accident.
///
/// The database stores only its SHA-256. Unlike a password, a secret has 160 bits and cannot be
/// guessed, so it needs no slow hash.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn generate() -> Self {
        Self(hex::encode(rand::random::<[u8; BYTES]>()))
    }

    /// Returns `None` if `text` does not have the form of a secret, which saves a database query.
    pub fn parse(text: &str) -> Option<Self> {
        let fits = text.len() == 2 * BYTES && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        fits.then(|| Self(text.into()))
    }

    /// Derives another secret from this one. The same `salt` and `label` always give the same result, which
    /// does not reveal this secret.
    pub(super) fn derive(&self, salt: &str, label: &str) -> Self {
        let hkdf = Hkdf::<Sha256>::new(Some(salt.as_bytes()), self.0.as_bytes());
        let mut bytes = [0; BYTES];
        hkdf.expand(label.as_bytes(), &mut bytes).expect("HKDF gives up to 8,160 bytes");
        Self(hex::encode(bytes))
    }

    /// The hash of `label` and this secret. Stored idempotency keys are found by it, so this formula must
    /// not change.
    pub(super) fn hashed_with(&self, label: &str) -> Self {
        let hash = Sha256::new_with_prefix(label).chain_update(&self.0).finalize();
        Self(hex::encode(&hash[..BYTES]))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    pub(super) fn hash(&self) -> String {
        sha256(&self.0)
    }
}

pub(super) fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
