//! Emailed links and codes. Each works once. Sending a new one does not invalidate earlier ones.

use std::{fmt, time::Duration};

use super::{EmailAddress, IdempotencyKey, Secret, Visitor, secret::sha256};
use crate::{
    db::{Connection, Db, Id, Time},
    error::Invalid,
};

/// How long a link or code works. The time starts at delivery, because the link is created only
/// when its mail is being sent.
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
    /// The name that is stored in the database and used in the link's path.
    pub fn name(self) -> &'static str {
        match self {
            Self::Signup => "signup",
            Self::Reset => "reset",
            Self::Unlock => "unlock",
        }
    }
}

/// An unlock code that a person can type: 12 characters, which hold 60 random bits. It does not
/// implement `Debug`, so that it is not logged by accident.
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

/// A link or a code, in the hashed form that the database stores.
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

    /// The idempotency key for using this link or code in the visitor's browser. The key does not
    /// depend on the form's fields, so a submission from a reloaded page is recognised as a repeat.
    /// Otherwise it would be refused, since the first submission used the link up.
    pub fn idempotency_key(&self, visitor: &Visitor) -> IdempotencyKey {
        visitor.idempotency_key.for_action(&format!("{} {}", self.purpose, self.hash))
    }

    /// Stores this link or code, which makes it valid for `email`. `mail_id` is the mail that carries it.
    pub async fn issue(&self, db: &Db, email: &EmailAddress, mail_id: &Id) -> sqlx::Result<()> {
        sqlx::query(
            "INSERT INTO links (secret_hash, purpose, email, expires_at, mail_id) VALUES ($1, $2, $3, $4, $5)",
        )
        .bind(&self.hash)
        .bind(self.purpose)
        .bind(email)
        .bind(Time::now() + LIFETIME)
        .bind(mail_id)
        .execute(db)
        .await
        .map(drop)
    }

    /// Returns the address that this link or code was sent to, or `None` if it is not valid now.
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

    /// Deletes this link or code, and returns the id of its mail if it still existed. If several
    /// requests race, only one gets that id.
    pub async fn use_up(&self, db: &mut Connection) -> sqlx::Result<Option<Id>> {
        let delete =
            sqlx::query_scalar("DELETE FROM links WHERE secret_hash = $1 RETURNING mail_id");
        delete.bind(&self.hash).fetch_optional(db).await
    }
}

/// Deletes the links and codes for `email`, except the code in `spared_mail`.
pub async fn void_all(
    db: &mut Connection,
    email: &EmailAddress,
    spared_mail: Option<&Id>,
) -> sqlx::Result<()> {
    let delete = sqlx::query(
        "DELETE FROM links WHERE email = $1 AND (purpose = 'code' AND mail_id = $2) IS NOT TRUE",
    );
    delete.bind(email).bind(spared_mail).execute(db).await.map(drop)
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
