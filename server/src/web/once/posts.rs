//! The `form_posts` table. An answer may hold a session or a token, so it is stored encrypted, with
//! a key that the server has only while the browser's request is in hand.

use std::time::Duration;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use sha2::{Digest, Sha256};

use super::answer::Answer;
use crate::{
    accounts::Secret,
    db::{Db, Time},
};

/// An answer can sign a browser in or show a token, so it is given again for this long only.
const ANSWER_LASTS: Duration = Duration::from_secs(60);
const POST_LASTS: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Post {
    pub id: String,
    key: [u8; 32],
}

pub(super) enum Progress {
    Running,
    Answered(Answer),
    /// Too old, or never heard of.
    Over,
}

impl Post {
    pub fn new(browser: &Secret, path: &str, form: &[u8]) -> Self {
        Self::with_id(
            browser,
            &hex::encode(&derive(browser, &[b"id", path.as_bytes(), form])[..16]),
        )
    }

    pub fn with_id(browser: &Secret, id: &str) -> Self {
        Self { id: id.into(), key: derive(browser, &[b"key", id.as_bytes()]) }
    }

    /// Of several requests at once, only one is told `true`.
    pub async fn begin(&self, db: &Db) -> sqlx::Result<bool> {
        let insert = sqlx::query(
            "INSERT INTO form_posts (id, answer, updated_at) VALUES ($1, '', $2) ON CONFLICT (id) DO NOTHING",
        );
        Ok(insert.bind(&self.id).bind(Time::now()).execute(db).await?.rows_affected() == 1)
    }

    /// Returns how many bytes it stored.
    pub async fn finish(&self, db: &Db, answer: &Answer) -> sqlx::Result<usize> {
        let sealed = self.encrypt(answer).ok_or(sqlx::Error::Encode("cannot encrypt".into()))?;
        let update =
            sqlx::query("UPDATE form_posts SET answer = $2, updated_at = $3 WHERE id = $1");
        update.bind(&self.id).bind(&sealed).bind(Time::now()).execute(db).await?;
        Ok(sealed.len())
    }

    pub async fn progress(&self, db: &Db) -> sqlx::Result<Progress> {
        let answer =
            sqlx::query_scalar("SELECT answer FROM form_posts WHERE id = $1 AND updated_at > $2");
        let answer: Option<String> =
            answer.bind(&self.id).bind(Time::now() - ANSWER_LASTS).fetch_optional(db).await?;
        Ok(match answer.as_deref() {
            Some("") => Progress::Running,
            sealed => sealed
                .and_then(|sealed| self.decrypt(sealed))
                .map_or(Progress::Over, Progress::Answered),
        })
    }

    fn encrypt(&self, answer: &Answer) -> Option<String> {
        let (nonce, mut bytes) =
            (rand::random::<[u8; NONCE_LEN]>(), serde_json::to_vec(answer).ok()?);
        self.cipher()?
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
            .ok()?;
        Some(hex::encode([&nonce[..], &bytes].concat()))
    }

    fn decrypt(&self, sealed: &str) -> Option<Answer> {
        let mut sealed = hex::decode(sealed).ok()?;
        let (nonce, bytes) = sealed.split_first_chunk_mut()?;
        let json =
            self.cipher()?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), bytes);
        serde_json::from_slice(json.ok()?).ok()
    }

    fn cipher(&self) -> Option<LessSafeKey> {
        UnboundKey::new(&CHACHA20_POLY1305, &self.key).ok().map(LessSafeKey::new)
    }
}

fn derive(browser: &Secret, parts: &[&[u8]]) -> [u8; 32] {
    let hash = Sha256::new_with_prefix(browser.expose());
    parts.iter().fold(hash, |hash, part| hash.chain_update(Sha256::digest(part))).finalize().into()
}

pub async fn clean_up(db: &Db) -> sqlx::Result<()> {
    let delete = sqlx::query("DELETE FROM form_posts WHERE updated_at <= $1");
    delete.bind(Time::now() - POST_LASTS).execute(db).await?;
    let forget =
        sqlx::query("UPDATE form_posts SET answer = '' WHERE updated_at <= $1 AND answer <> ''");
    forget.bind(Time::now() - ANSWER_LASTS).execute(db).await.map(drop)
}
