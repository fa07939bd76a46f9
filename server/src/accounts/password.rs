use unicode_normalization::UnicodeNormalization;
use zxcvbn::{Score, zxcvbn};

use super::EmailAddress;
use crate::error::Invalid;

const MOST_BYTES: usize = 1024;
const FEWEST_CHARACTERS: usize = 15;

/// A password that someone entered. It is normalised (NFKC), so that `é` gives the same bytes
/// whether a keyboard sends one code point or two. It does not implement `Debug`, so that it is not
/// logged by accident.
#[derive(Clone, PartialEq, Eq)]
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

/// A password that is good enough to be set. Made by [`Hasher::check_strength`](super::Hasher::check_strength).
pub struct NewPassword(pub(super) Password);

impl NewPassword {
    pub fn as_typed(&self) -> Password {
        self.0.clone()
    }

    pub fn is_the_current_one() -> Invalid {
        Invalid::new("password", "That is the current password. Choose another.")
    }

    /// Checks the password's length and strength. This is slow, so do not call it on an async
    /// thread.
    pub(super) fn check_strength(
        password: Password,
        email: &EmailAddress,
    ) -> Result<Self, Invalid> {
        if password.0.chars().count() < FEWEST_CHARACTERS {
            return Err(Invalid::new("password", "The password needs at least 15 characters."));
        }
        let mut personal = vec![email.as_str(), "catraca"];
        personal.extend(email.as_str().split('@'));
        personal.extend(email.as_str().split(|c: char| !c.is_alphanumeric()));
        let estimate = zxcvbn(affordable_prefix(&password.0), &personal);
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

/// Returns the longest prefix of the password that zxcvbn can score in about the time of one hash.
/// That is normally the first 100 characters, which is all that zxcvbn reads anyway. It is less if
/// the password has many symbols that can stand for letters, such as `4` and `@` for `a`.
///
/// zxcvbn looks up every substring once for each way of reading those symbols, so its work is the
/// number of readings times the square of the length.
fn affordable_prefix(password: &str) -> &str {
    // Each string lists the symbols that can stand for one letter: a, c, g, i, l, s and t.
    const STAND_INS: [&str; 7] = ["4@", "({[<", "69", "1!|", "1|7", "$5", "+7"];
    const MOST_WORK: usize = 200_000;
    let is_too_much = |length: usize, prefix: &str| {
        let choices =
            |symbols: &str| symbols.chars().filter(|c| prefix.contains(*c)).count().max(1);
        length > 100
            || STAND_INS.map(choices).iter().product::<usize>() * length * length > MOST_WORK
    };
    let mut characters = (1..).zip(password.char_indices());
    let first_too_many =
        characters.find(|&(n, (at, c))| is_too_much(n, &password[..at + c.len_utf8()]));
    first_too_many.map_or(password, |(_, (at, _))| &password[..at])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_password_full_of_stand_ins_is_judged_by_its_start() {
        let (ordinary, costly) =
            ("Tr0ub4dor&3 é 1975! ".repeat(4), "4@8({[<3691!|70$5+%2".repeat(5));
        assert_eq!(affordable_prefix(&ordinary), ordinary);
        assert!((FEWEST_CHARACTERS..=20).contains(&affordable_prefix(&costly).len()));
    }
}
