use leptos::prelude::*;

use super::Message;
use crate::{
    Budget, Main,
    islands::Meter,
    widgets::{Banner, Field, ForUser, List, NextPage, NoMailYet, PostForm, textarea_html},
};

/// What is stored of a user's mail.
pub struct Mailbox {
    pub budget: Budget,
    /// Stays the same until this user sends a note, so that Back brings back their unsent text.
    pub draft_id: String,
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

#[component]
pub fn Notifications(
    mailbox: Mailbox,
    /// What was typed, to show again when the note is refused.
    #[prop(optional)]
    subject: String,
    #[prop(optional)] body: String,
    #[prop(optional_no_strip)] message: Option<Message>,
) -> impl IntoView {
    let Mailbox { budget, draft_id, mails, older } = mailbox;
    let rows = mails.into_iter().map(|mail| view! { <Mail mail /> }).collect();
    let invalid = message.as_ref().is_some_and(|message| message.field == Some("body"));
    view! {
        <Main title="Notifications">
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
                    <Meter name="Mails".into() budget=Some(budget) />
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
                <List empty="Nothing yet. Send yourself a note." rows />
                <NextPage label="Older mail" href=older />
            </section>
        </Main>
    }
}

#[component]
fn Mail(mail: MailRow) -> impl IntoView {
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
