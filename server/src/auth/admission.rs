//! The cookies that a browser gets after a sign-in, a new password or an unlock.

use crate::{
    accounts::{
        BrowserCookie, EmailAddress, IdempotencyKey, Receipt, Secret, Visitor, browsers, sessions,
    },
    db::Db,
};

/// The cookie values to give a browser that has presented a valid password, link or code.
pub struct Admission {
    pub email: EmailAddress,
    pub known_as: BrowserCookie,
    /// `None` after an unlock, which starts no session, or if this request is a repeat and the
    /// session that the first request started has ended.
    pub session: Option<Secret>,
    pub is_repeat: bool,
}

impl Admission {
    /// Looks up the session and the known browser that the action created. They are read from the
    /// database so that a repeat does not get one that has been ended since. Returns `None` if
    /// neither is left.
    pub(super) async fn of(
        db: &Db,
        visitor: &Visitor,
        receipt: Receipt,
    ) -> sqlx::Result<Option<Self>> {
        let session = sessions::find(db, &receipt.session).await?;
        let new_secret = receipt.known_browser;
        let known = browsers::recognise(db, &visitor.known_as.with(new_secret.clone())).await?;
        // A browser that was already known keeps its old secret when it signs in, so `new_secret`
        // would not match it. It is found through its session instead.
        let browser = known.iter().find(|browser| match &session {
            Some(session) => browser.id == session.browser_id,
            None => browser.secret == new_secret,
        });
        Ok(browser.map(|browser| Self {
            email: browser.email.clone(),
            known_as: BrowserCookie::of(browser, &known),
            session: session.map(|_| receipt.session),
            is_repeat: receipt.is_repeat,
        }))
    }

    /// Returns the admission of an earlier request with the same idempotency key, if there was one.
    pub async fn find(
        db: &Db,
        visitor: &Visitor,
        key: &IdempotencyKey,
    ) -> sqlx::Result<Option<Self>> {
        match key.find(db).await? {
            Some(receipt) => Self::of(db, visitor, receipt).await,
            None => Ok(None),
        }
    }
}
