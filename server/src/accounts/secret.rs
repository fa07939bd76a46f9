use sha2::{Digest, Sha256};

const BYTES: usize = 20;

/// What a session, a known browser, a token or a link is recognised by. Not `Debug`.
///
/// It is random, so a fast hash protects it in the database as well as a slow one would.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn generate() -> Self {
        Self(hex::encode(rand::random::<[u8; BYTES]>()))
    }

    /// `None` for text that cannot be a secret, which then costs no query.
    pub fn parse(text: &str) -> Option<Self> {
        let fits = text.len() == 2 * BYTES && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        fits.then(|| Self(text.into()))
    }

    /// Another secret, which is always the same for one `label`, and tells nothing of this one.
    pub(super) fn derive(&self, label: &str) -> Self {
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
