//! Hashes passwords with Argon2id and scores them with zxcvbn. Both are slow, so they run on
//! blocking threads, and `lanes.rs` limits how many run at once.

mod lanes;

use argon2::{
    Argon2,
    password_hash::{Error, PasswordHasher, PasswordVerifier},
};
use prometheus_client::metrics::counter::Counter;

pub use self::lanes::{HashPriority, Lanes};
use super::{EmailAddress, NewPassword, Password};
use crate::error::{Fault, Invalid};

/// A hash in the PHC string format, which includes its salt and parameters.
#[derive(Clone, sqlx::Type)]
#[sqlx(transparent)]
pub struct PasswordHash(String);

impl PasswordHash {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Default)]
pub struct Hasher {
    pub lanes: Lanes,
    /// How many passwords have been checked.
    pub checks: Counter,
}

impl Hasher {
    /// Accepts `text` as the new password of `email`, or says why not.
    pub async fn check_strength(
        &self,
        priority: HashPriority<'_>,
        text: &str,
        email: &EmailAddress,
    ) -> Result<Result<NewPassword, Invalid>, Fault> {
        let (password, email) = (Password::parse("password", text), email.clone());
        self.lanes.run(priority, move || NewPassword::check_strength(password?, &email)).await
    }

    pub async fn hash(
        &self,
        priority: HashPriority<'_>,
        NewPassword(password): NewPassword,
    ) -> Result<PasswordHash, Fault> {
        let hash = move || Argon2::default().hash_password(password.as_bytes());
        Ok(PasswordHash(self.lanes.run(priority, hash).await??.to_string()))
    }

    /// Checks and hashes a password that comes from the command line or the demo, not from a
    /// request.
    pub async fn check_and_hash(
        &self,
        text: &str,
        email: &EmailAddress,
    ) -> anyhow::Result<PasswordHash> {
        let password = self.check_strength(HashPriority::Stranger, text, email).await??;
        Ok(self.hash(HashPriority::Stranger, password).await?)
    }

    /// Returns whether `password` matches `hash`. If there is no hash, it still hashes the password
    /// before it returns `false`, so the response time does not reveal whether an account exists.
    pub async fn verify(
        &self,
        priority: HashPriority<'_>,
        password: Password,
        hash: Option<PasswordHash>,
    ) -> Result<bool, Fault> {
        let checks = self.checks.clone();
        let verify = move || {
            checks.inc();
            let (argon2, password) = (Argon2::default(), password.as_bytes());
            let Some(PasswordHash(hash)) = hash else {
                return argon2.hash_password(password).map(|_| false);
            };
            match argon2.verify_password(password, hash.as_str()) {
                Err(Error::PasswordInvalid) => Ok(false),
                result => result.map(|()| true),
            }
        };
        Ok(self.lanes.run(priority, verify).await??)
    }
}
