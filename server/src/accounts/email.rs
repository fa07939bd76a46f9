use std::{fmt, str::FromStr};

use icu_properties::{CodePointSetData, props::DefaultIgnorableCodePoint};
use unicode_normalization::UnicodeNormalization;

use crate::error::Invalid;

const MOST_BYTES: usize = 254;

/// An email address in the form that identifies an account: trimmed, in lower case, and with its
/// domain in punycode. Parsing also removes the invisible characters that pasted text can contain.
/// See [`TypedEmail`] for older accounts that have them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, sqlx::Type)]
#[sqlx(transparent)]
pub struct EmailAddress(String);

impl FromStr for EmailAddress {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.trim().len() > MOST_BYTES {
            return Err(too_long());
        }
        let invisible = CodePointSetData::new::<DefaultIgnorableCodePoint>();
        Self::keeping_invisible(&text.replace(|c| invisible.contains(c), ""))
    }
}

impl EmailAddress {
    fn keeping_invisible(text: &str) -> Result<Self, Invalid> {
        let invalid = |message| Invalid::new("email", message);
        let malformed = || invalid("Enter an email address, such as name@example.com.");
        let text = text.trim();
        if text.contains(char::is_control) {
            return Err(invalid("The email cannot hold a NUL or another control character."));
        }
        let (user, domain) = text.split_once('@').ok_or_else(malformed)?;
        let user: String = user.to_lowercase().nfc().collect();
        let domain = idna::domain_to_ascii_strict(domain.strip_suffix('.').unwrap_or(domain));
        let address = lettre::Address::new(&user, domain.map_err(|_| malformed())?);
        match address.map_err(|_| malformed())?.to_string() {
            // Quoted names are refused. They would allow many spellings of one mailbox, and each
            // spelling would get its own `email` limit.
            _ if user.contains(|c: char| c == '"' || c.is_whitespace()) => Err(malformed()),
            address if address.len() > MOST_BYTES => Err(too_long()),
            address => Ok(Self(address)),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The inbox that this address delivers to: the address without its `+tag` and, for Gmail,
    /// without dots. For example, `a.na+x@gmail.com` gives `ana@gmail.com`.
    pub fn mailbox(&self) -> String {
        let (user, domain) = self.parts();
        let user = user.split_once('+').map_or(user, |(user, _tag)| user);
        match domain {
            "gmail.com" | "googlemail.com" => format!("{}@gmail.com", user.replace('.', "")),
            _ => format!("{user}@{domain}"),
        }
    }

    /// The address with most of its name hidden, as in `a***@example.com`, for use in logs.
    pub fn masked(&self) -> String {
        let (user, domain) = self.parts();
        format!("{user:.1}***@{domain}")
    }

    fn parts(&self) -> (&str, &str) {
        self.0.split_once('@').unwrap_or_default()
    }
}

fn too_long() -> Invalid {
    Invalid::new("email", "The email is over 254 bytes.")
}

impl fmt::Display for EmailAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// An address that someone typed or pasted to name an account. Older releases did not remove
/// invisible characters, so an existing account's address can contain them. This type keeps both
/// spellings, and `users::resolve` picks one.
#[derive(Clone)]
pub struct TypedEmail {
    pub clean: EmailAddress,
    /// The spelling with its invisible characters, if it has any.
    pub(super) with_invisible: Option<EmailAddress>,
}

impl From<EmailAddress> for TypedEmail {
    fn from(clean: EmailAddress) -> Self {
        Self { clean, with_invisible: None }
    }
}

impl FromStr for TypedEmail {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let clean = text.parse()?;
        let with_invisible = EmailAddress::keeping_invisible(text).ok();
        Ok(Self { with_invisible: with_invisible.filter(|email| *email != clean), clean })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> EmailAddress {
        text.parse().unwrap()
    }

    #[test]
    fn identity_folds_case_space_and_the_form_of_the_domain() {
        assert_eq!(parse(" Ana+X@Example.COM.\n").as_str(), "ana+x@example.com");
        assert_eq!(parse("JOSE\u{301}@São.example").as_str(), "josé@xn--so-sia.example");
    }

    #[test]
    fn a_mailbox_also_folds_tags_and_gmails_dots() {
        assert_eq!(parse("A.na+x@googlemail.com").mailbox(), "ana@gmail.com");
        assert_eq!(parse("a.na+x+y@example.com").mailbox(), "a.na@example.com");
    }

    #[test]
    fn what_is_not_one_plain_address_is_refused() {
        for text in
            ["", "ana", "@a.example", "a@", "a@b@c.example", "\"a\"@a.example", "a b@a.example"]
        {
            assert!(text.parse::<EmailAddress>().is_err(), "{text}");
        }
        for text in ["a@[127.0.0.1]", "a@a.example\r\nBcc: b", "a@a.example, b", "<a@a.example>"] {
            assert!(text.parse::<EmailAddress>().is_err(), "{text}");
        }
    }
}
