use unicode_normalization::UnicodeNormalization;
use zxcvbn::{Score, zxcvbn};

use super::EmailAddress;
use crate::error::Invalid;

const MOST_BYTES: usize = 1024;
const FEWEST_CHARACTERS: usize = 15;

/// A password as typed, normalised so that every keyboard gives the same bytes. Not `Debug`.
pub struct Password(String);

impl Password {
    pub fn parse(field: &'static str, text: &str) -> Result<Self, Invalid> {
        let refuse = |message| Err(Invalid::new(field, message));
        match text {
            "" => refuse("Enter a password."),
            _ if text.len() > MOST_BYTES => refuse("The password is over 1,024 bytes."),
            _ if text.contains('\0') => refuse("The password cannot hold a NUL."),
            _ => Ok(Self(text.nfkc().collect())),
        }
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// A password that is good enough to be set. Made by [`Hasher::vet`](super::Hasher::vet).
pub struct NewPassword(pub(super) Password);

impl NewPassword {
    /// Takes long enough to belong off the async threads.
    pub(super) fn vet(password: Password, email: &EmailAddress) -> Result<Self, Invalid> {
        if password.0.chars().count() < FEWEST_CHARACTERS {
            return Err(Invalid::new("password", "The password needs at least 15 characters."));
        }
        let mut personal = vec![email.as_str(), "catraca"];
        personal.extend(email.as_str().split('@'));
        personal.extend(email.as_str().split(|c: char| !c.is_alphanumeric()));
        let estimate = zxcvbn(&password.0, &personal);
        if estimate.score() >= Score::Three {
            return Ok(Self(password));
        }
        let reason = match estimate.feedback().and_then(|feedback| feedback.warning()) {
            Some(warning) => warning.to_string(),
            None => "It is made of common words, patterns or parts of your email.".into(),
        };
        Err(Invalid::new("password", format!("That password is easy to guess. {reason}")))
    }
}
