//! The text in a form that was sent after its user had signed out.
//!
//! Usually the form comes from an open tab, and the answer shows the text so that it is not lost. But a post
//! that was answered with a page stays in the browser's history, where the next user can send it again with
//! Back and a reload. The two requests look the same. So the text on a user's older pages becomes private when:
//!
//! - a form of theirs with text is refused, since the browser keeps that post;
//! - they sign in again, since they have then had their chance to copy any text that was shown.

use app::pages::TypedText;

use crate::{
    accounts::users,
    db::{Db, Id, Time},
    http::body,
};

/// The name and label of each field whose text is shown. Do not add a password field.
const FIELDS: [(&str, &str); 3] =
    [("subject", "Subject"), ("body", "Note"), ("name", "Token name")];

pub(super) fn has_text(form: &[u8]) -> bool {
    !filled_fields(form).is_empty()
}

/// What the answer may show of the form's text. `None` if there is no text, or the form names no user.
pub(super) async fn to_show(db: &Db, form: &[u8]) -> sqlx::Result<Option<TypedText>> {
    let fields = filled_fields(form);
    let Some(user) = body::field(form, "user").filter(|_| !fields.is_empty()) else {
        return Ok(None);
    };
    let opened_at = body::field(form, "once")
        .and_then(|once| Id::parse(&once))
        .map_or(Time::EPOCH, |once| once.created_at());
    let is_withheld = match Id::parse(&user) {
        Some(user) => users::is_text_private(db, &user, opened_at).await?,
        None => false,
    };
    Ok(Some(if is_withheld { TypedText::Withheld } else { TypedText::Fields(fields) }))
}

fn filled_fields(form: &[u8]) -> Vec<(&'static str, String)> {
    let fields =
        FIELDS.into_iter().filter_map(|(name, label)| Some((label, body::field(form, name)?)));
    fields.filter(|(_, text)| !text.is_empty()).collect()
}
