//! Emailed links and codes. Each works once, and a later one does not void it.

use std::{fmt, time::Duration};

use super::{EmailAddress, IdempotencyKey, Secret, Visitor, secret::sha256};
use crate::{
    db::{Connection, Db, Time},
    error::Invalid,
};

/// Counted from delivery, since a link is made as its mail is sent.
const LIFETIME: Duration = Duration::from_secs(2 * 3600);

/// Crockford's Base32, which leaves out I, L and O for looking like digits.
const ALPHABET: &[u8] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const CODE_LENGTH: usize = 12;

/// What an emailed link does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Signup,
    Reset,
    Unlock,
}

impl Purpose {
    /// What the database and the link's path call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Signup => "signup",
            Self::Reset => "reset",
            Self::Unlock => "unlock",
        }
    }
}

/// Sixty random bits that a person can type. Not `Debug`.
pub struct Code(String);

impl Code {
    pub fn generate() -> Self {
        let letter = |_| char::from(ALPHABET[rand::random_range(..ALPHABET.len())]);
        Self((0..CODE_LENGTH).map(letter).collect())
    }

    pub fn parse(text: &str) -> Result<Self, Invalid> {
        let letters = text.chars().filter(|c| c.is_alphanumeric());
        let code: String = letters
            .map(|letter| match letter.to_ascii_uppercase() {
                'O' => '0',
                'I' | 'L' => '1',
                letter => letter,
            })
            .collect();
        if code.len() == CODE_LENGTH && code.is_ascii() {
            Ok(Self(code))
        } else {
            Err(Invalid::new("code", "The code has 12 letters and digits, as in 7K2M-9QXD-4TBW."))
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", &self.0[..4], &self.0[4..8], &self.0[8..])
    }
}

/// A link or a code, as the database knows it.
pub struct Proof {
    purpose: &'static str,
    hash: String,
}

impl Proof {
    pub fn link(purpose: Purpose, secret: &Secret) -> Self {
        Self { purpose: purpose.name(), hash: secret.hash() }
    }

    pub fn code(code: &Code) -> Self {
        Self { purpose: "code", hash: sha256(&code.0) }
    }

    /// The key for using it in the visitor's browser. It is the same whatever form is sent, so that
    /// a page that was loaded again can still finish.
    pub fn idempotency_key(&self, visitor: &Visitor) -> IdempotencyKey {
        visitor.idempotency_key.for_action(&format!("{} {}", self.purpose, self.hash))
    }

    /// Makes it good for `email`.
    pub async fn issue(&self, db: &Db, email: &EmailAddress) -> sqlx::Result<()> {
        sqlx::query(
            "INSERT INTO links (secret_hash, purpose, email, expires_at) VALUES ($1, $2, $3, $4)",
        )
        .bind(&self.hash)
        .bind(self.purpose)
        .bind(email)
        .bind(Time::now() + LIFETIME)
        .execute(db)
        .await
        .map(drop)
    }

    /// The address that it is good for, if it still works.
    pub async fn holder(&self, db: &Db) -> sqlx::Result<Option<EmailAddress>> {
        sqlx::query_scalar(
            "SELECT email FROM links WHERE secret_hash = $1 AND purpose = $2 AND expires_at > $3",
        )
        .bind(&self.hash)
        .bind(self.purpose)
        .bind(Time::now())
        .fetch_optional(db)
        .await
    }

    /// Of several requests at once, only one is told `true`.
    pub async fn use_up(&self, db: &mut Connection) -> sqlx::Result<bool> {
        let delete = sqlx::query("DELETE FROM links WHERE secret_hash = $1");
        Ok(delete.bind(&self.hash).execute(db).await?.rows_affected() == 1)
    }
}

pub async fn void_all(db: &mut Connection, email: &EmailAddress) -> sqlx::Result<()> {
    sqlx::query("DELETE FROM links WHERE email = $1").bind(email).execute(db).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_read_as_people_type_it() {
        assert_eq!(Code::parse(" 7k2m 9qxd–4tOl\n").unwrap().to_string(), "7K2M-9QXD-4T01");
        assert!(Code::parse("7K2M-9QXD").is_err());
        assert!(Code::parse("éééééé").is_err());
    }
}
