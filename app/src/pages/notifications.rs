use leptos::prelude::*;

use super::Message;
use crate::{
    Page,
    islands::{Budget, Meter},
    widgets::{Banner, Field, ForUser, NoMailYet, PostForm, list_or, older, textarea_html},
};

pub struct Notifications {
    pub budget: Budget,
    pub subject: String,
    pub body: String,
    /// Stays the same until this user sends a note, so that Back brings back their unsent text.
    pub draft_id: String,
    pub message: Option<Message>,
    pub mails: Vec<MailRow>,
    /// The URL of the next page of mail, if there is more.
    pub older: Option<String>,
}

pub struct MailRow {
    pub subject: String,
    pub body: String,
    pub when: String,
    /// `waiting`, `queued`, `sent` or `failed`.
    pub state: &'static str,
    /// Why the mail is waiting, or why its delivery failed.
    pub detail: Option<String>,
}

impl Page for Notifications {
    fn title(&self) -> String {
        "Notifications".into()
    }

    fn view(self) -> AnyView {
        let Self { budget, subject, body, draft_id, message, mails, older: older_mail } = self;
        let invalid = message.as_ref().is_some_and(|message| message.field == Some("body"));
        view! {
            <Banner message=message.clone() />
            <NoMailYet />
            <div class="columns">
                <section class="card">
                    <h2>"Mail yourself a note"</h2>
                    <PostForm action="/notifications" draft_id>
                        <ForUser />
                        <Field label="Subject" name="subject" value=subject message />
                        <div class="field">
                            <label for="body">"Note"</label>
                            <textarea
                                id="body"
                                name="body"
                                rows="4"
                                aria-invalid=invalid.then_some("true")
                                autofocus=invalid
                                aria-describedby=invalid.then_some("message")
                                inner_html=textarea_html(&body)
                            ></textarea>
                        </div>
                        <button class="primary">"Send the note"</button>
                    </PostForm>
                </section>
                <section class="card">
                    <h2>"Your mail budget"</h2>
                    <Meter name="Mails".into() budget />
                    <p>
                        "Every mail to you counts. Over the limit, notes and reports are refused, "
                        "while links and security notices wait their turn."
                    </p>
                    <PostForm action="/reports">
                        <ForUser />
                        <button>"Mail me an activity report"</button>
                    </PostForm>
                    <p class="hint">"It lists the newest 50 sign-ins, sign-outs, unlocks, and changes to your password and tokens."</p>
                </section>
            </div>
            <section class="card" aria-labelledby="mail">
                <h2 id="mail">"Mail to you"</h2>
                {list_or("Nothing yet. Send yourself a note.", mails.into_iter().map(row))}
                {older("Older mail", older_mail)}
            </section>
        }
        .into_any()
    }
}

fn row(mail: MailRow) -> impl IntoView {
    view! {
        <li>
            <div>
                <h3>{mail.subject}</h3>
                <p class="hint">{mail.when} {mail.detail.map(|detail| format!(" · {detail}"))}</p>
                {(!mail.body.is_empty()).then(|| view! { <p class="text">{mail.body}</p> })}
            </div>
            <span class=format!("badge {}", mail.state)>{mail.state}</span>
        </li>
    }
}
