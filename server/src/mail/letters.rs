//! What each kind of mail says.

use words::counted;

use super::{
    Kind, Mail,
    layout::{Block, Letter},
    merge::MOST_EVENTS_LISTED,
};
use crate::{
    accounts::{
        Secret,
        links::{Code, Proof, Purpose},
    },
    services::Services,
};

const EACH_WORKS_ONCE: &str = "The link and the code each work once, for 2 hours. \
    If you did not ask for them, you can ignore this mail.";

impl Mail {
    pub fn subject(&self) -> &str {
        match self.kind {
            Kind::Reset => "Reset your Catraca password",
            Kind::Unlock => "Unlock sign-in to Catraca",
            Kind::PasswordChanged => "Your Catraca password was changed",
            Kind::NewBrowser => "A new browser signed in to Catraca",
            Kind::Unlocked => "A new browser was unlocked for your Catraca account",
            Kind::NewToken => "An API token was made with your Catraca password",
            Kind::Locked => "Sign-in to your Catraca account was paused",
            Kind::Signup => "Create your Catraca account",
            Kind::Report => "Your Catraca activity report",
            Kind::Note => &self.subject,
        }
    }

    /// The stored text of a note, a report or a notice. It is empty for a mail with a sign-up,
    /// reset or unlock link, because links are not stored in the outbox.
    pub fn text(&self) -> String {
        match self.events - MOST_EVENTS_LISTED as i64 {
            more @ 1.. if !self.body.is_empty() => {
                // The body can have over 20 lines, if two merged notices were merged again.
                let listed: String =
                    self.body.split_inclusive('\n').take(MOST_EVENTS_LISTED).collect();
                format!("{listed}And {} like these.", counted(more as u64, "later event"))
            }
            _ if self.kind == Kind::Note => self.body.clone(),
            _ => self.body.trim_end().into(),
        }
    }
}

/// Builds the mail's content. Links and codes are created here, at each delivery attempt, so that
/// their two hours start at delivery and the outbox holds no secret.
pub(super) async fn compose(services: &Services, mail: &Mail) -> sqlx::Result<Letter> {
    let text = |text: &str| Block::Text(text.into());
    let reset = || Block::Button("Reset your password", services.site.link("/reset"));
    let blocks = match mail.kind {
        Kind::Signup => vec![
            text("Open this link to choose a password and create your account."),
            Block::Button("Create your account", link(services, mail, Purpose::Signup).await?),
            text(
                "It works once, for 2 hours. If you did not ask for it, you can ignore this mail.",
            ),
        ],
        Kind::Reset => vec![
            text("This address has an account. Open this link to choose a new password for it."),
            Block::Button("Choose a new password", link(services, mail, Purpose::Reset).await?),
            text("If sign-in is paused on another device, unlock that one with this code:"),
            code(services, mail).await?,
            text(EACH_WORKS_ONCE),
        ],
        Kind::Unlock => vec![
            text("Open this link in the browser where you want to sign in."),
            Block::Button("Unlock this browser", link(services, mail, Purpose::Unlock).await?),
            text("Or paste this code on the page that says sign-in is paused:"),
            code(services, mail).await?,
            text(EACH_WORKS_ONCE),
        ],
        Kind::PasswordChanged | Kind::NewBrowser | Kind::Unlocked | Kind::NewToken => vec![
            Block::Text(mail.text()),
            text("If that was you, all is well. If not, a reset shuts everyone else out."),
            reset(),
        ],
        Kind::Locked => vec![
            text("There were too many wrong passwords for your account."),
            Block::Text(mail.text()),
            text(
                "Your other browsers can still sign in. To let one more in, ask for an unlock mail.",
            ),
            Block::Button("Get an unlock mail", services.site.link("/unlock")),
        ],
        Kind::Report => {
            vec![Block::Text(mail.text()), text("If any of that was not you, act now."), reset()]
        }
        Kind::Note => vec![Block::Text(mail.text())],
    };
    Ok(Letter { subject: mail.subject().into(), blocks })
}

async fn link(services: &Services, mail: &Mail, purpose: Purpose) -> sqlx::Result<String> {
    let secret = Secret::generate();
    Proof::link(purpose, &secret).issue(&services.db, &mail.recipient, &mail.id).await?;
    Ok(services.site.link(&format!("/{}/{}", purpose.name(), secret.expose())))
}

async fn code(services: &Services, mail: &Mail) -> sqlx::Result<Block> {
    let code = Code::generate();
    Proof::code(&code).issue(&services.db, &mail.recipient, &mail.id).await?;
    Ok(Block::Code(code.to_string()))
}
