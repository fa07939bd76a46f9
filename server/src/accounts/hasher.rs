//! Argon2id off the async threads: one hash a core, and a short queue.

use std::{num::NonZero, sync::Arc, thread, time::Duration};

use argon2::{
    Argon2,
    password_hash::{Error, PasswordHasher, PasswordVerifier},
};
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use super::{EmailAddress, NewPassword, Password};
use crate::{
    error::{Fault, Invalid},
    telemetry::{HashMetrics, Raised},
};

const QUEUE: usize = 64;

/// Short enough that a reserved point does not lapse meanwhile.
const LONGEST_WAIT: Duration = Duration::from_secs(15);

/// A PHC string, which carries its own salt and parameters.
#[derive(Clone, sqlx::Type)]
#[sqlx(transparent)]
pub struct PasswordHash(String);

pub struct Hasher {
    places: Arc<Semaphore>,
    cores: Arc<Semaphore>,
    metrics: HashMetrics,
}

impl Hasher {
    pub fn new(metrics: HashMetrics) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let (places, cores) = (Semaphore::new(cores + QUEUE), Semaphore::new(cores));
        Self { places: places.into(), cores: cores.into(), metrics }
    }

    /// Accepts `text` as the new password of `email`, or says why not.
    pub async fn vet(
        &self,
        text: &str,
        email: &EmailAddress,
    ) -> Result<Result<NewPassword, Invalid>, Fault> {
        let (password, email) = (Password::parse("password", text), email.clone());
        self.run(move || NewPassword::vet(password?, &email)).await
    }

    pub async fn hash(&self, NewPassword(password): NewPassword) -> Result<PasswordHash, Fault> {
        let hash = self.run(move || Argon2::default().hash_password(password.as_bytes())).await??;
        Ok(PasswordHash(hash.to_string()))
    }

    /// With no hash to compare with, it takes just as long to say no.
    pub(super) async fn verify(
        &self,
        password: Password,
        hash: Option<PasswordHash>,
    ) -> Result<bool, Fault> {
        let checks = self.metrics.checks.clone();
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
        Ok(self.run(verify).await??)
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let place = Arc::clone(&self.places).try_acquire_owned().map_err(|_| Fault::Busy)?;
        let core = {
            let _waiting = Raised::new(&self.metrics.waiting);
            timeout(LONGEST_WAIT, Arc::clone(&self.cores).acquire_owned()).await
        };
        let Ok(Ok(core)) = core else { return Err(Fault::Busy) };
        let running = Raised::new(&self.metrics.running);
        // The permits go with the work, which cannot be cancelled.
        let done = spawn_blocking(move || {
            let _held = (running, core, place);
            work()
        });
        Ok(done.await?)
    }
}
