use crate::{
    accounts::{
        BrowserCookie, EmailAddress, IdempotencyKey, Receipt, Secret, Visitor, browsers, sessions,
    },
    db::Db,
};

/// The cookies that a password, a link or a code has earned a browser.
pub struct Admission {
    pub email: EmailAddress,
    pub known_as: BrowserCookie,
    /// An unlock starts no session, and the session of a repeated action may have ended.
    pub session: Option<Secret>,
    pub is_repeat: bool,
}

impl Admission {
    /// Reads what the action made from the database, so a repeat gets nothing that has been ended
    /// since. `None` if nothing is left.
    pub(super) async fn of(
        db: &Db,
        visitor: &Visitor,
        receipt: &Receipt,
    ) -> sqlx::Result<Option<Self>> {
        let session = sessions::find(db, &receipt.session()).await?;
        let new_secret = receipt.known_browser();
        let known = browsers::recognise(db, &visitor.known_as.with(new_secret.clone())).await?;
        // A browser that signs in and was known already keeps its old secret.
        let browser = known.iter().find(|browser| match &session {
            Some(session) => browser.id == session.browser_id,
            None => browser.secret == new_secret,
        });
        Ok(browser.map(|browser| Self {
            email: browser.email.clone(),
            known_as: BrowserCookie::of(browser, &known),
            session: session.map(|_| receipt.session()),
            is_repeat: receipt.is_repeat,
        }))
    }

    /// What an earlier request with this key earned, if there was one.
    pub async fn find(
        db: &Db,
        visitor: &Visitor,
        key: &IdempotencyKey,
    ) -> sqlx::Result<Option<Self>> {
        match key.find(db).await? {
            Some(receipt) => Self::of(db, visitor, &receipt).await,
            None => Ok(None),
        }
    }
}
