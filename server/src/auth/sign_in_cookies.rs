//! The cookies that a browser gets after a sign-in, a new password or an unlock.

use crate::{
    accounts::{
        ActionSecrets, BrowserCookie, EmailAddress, IdempotencyKey, Secret, Visitor, browsers,
        sessions,
    },
    db::Db,
};

/// The cookie values to give a browser that has presented a valid password, link or code.
pub struct SignInCookies {
    pub email: EmailAddress,
    pub browser_cookie: BrowserCookie,
    /// `None` after an unlock, which starts no session, or if this request is a repeat and the
    /// session that the first request started has ended.
    pub session: Option<Secret>,
    pub is_repeat: bool,
}

impl SignInCookies {
    /// Looks up the session and the known browser that the action created. They are read from the
    /// database so that a repeat does not get one that has been ended since. Returns `None` if
    /// neither is left.
    pub(super) async fn of(
        db: &Db,
        visitor: &Visitor,
        secrets: ActionSecrets,
    ) -> sqlx::Result<Option<Self>> {
        let session = sessions::find(db, &secrets.session).await?;
        let new_secret = secrets.known_browser;
        let known =
            browsers::recognise(db, &visitor.browser_cookie.with(new_secret.clone())).await?;
        // A browser that was already known keeps its old secret when it signs in, so `new_secret`
        // would not match it. It is found through its session instead.
        let browser = known.iter().find(|browser| match &session {
            Some(session) => browser.id == session.browser_id,
            None => browser.secret == new_secret,
        });
        Ok(browser.map(|browser| Self {
            email: browser.email.clone(),
            browser_cookie: BrowserCookie::of(browser, &known),
            session: session.map(|_| secrets.session),
            is_repeat: secrets.is_repeat,
        }))
    }

    /// Returns the cookies of an earlier request with the same idempotency key, if there was one.
    pub async fn find(
        db: &Db,
        visitor: &Visitor,
        key: &IdempotencyKey,
    ) -> sqlx::Result<Option<Self>> {
        match key.find(db).await? {
            Some(secrets) => Self::of(db, visitor, secrets).await,
            None => Ok(None),
        }
    }
}
