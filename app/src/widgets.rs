//! The parts that several pages share.

use leptos::{either::Either, prelude::*};

use crate::{
    context::{use_path, use_site, use_visit, with_next},
    pages::{Message, Tone},
};

/// A form that posts to `action`, or else to the page's own path. It passes on the page to return to
/// after signing in.
///
/// It has two hidden fields:
///
/// - A *marker*, which is not sent. When Back makes a browser fetch a page again, the browser refills a form
///   whose first fields have the same names as before, even if the page is now another user's. The marker's
///   name is new on each fetch, so no form matches, and nothing is refilled.
/// - `once`, which lets the server recognise a form that is sent twice, and act only once.
#[component]
pub fn PostForm(
    #[prop(optional)] action: Option<&'static str>,
    /// A lasting name for the marker. Back then does refill the form, for as long as this value stays the
    /// same. It must differ between users.
    #[prop(optional)]
    draft_id: Option<String>,
    children: Children,
) -> impl IntoView {
    let once = use_visit().once;
    let action = with_next(action.unwrap_or(&use_path()));
    view! {
        <form method="post" action=action novalidate>
            <input type="hidden" name=draft_id.unwrap_or(once.clone()) disabled />
            <input type="hidden" name="once" value=once />
            {children()}
        </form>
    }
}

/// A hidden field with the user's id. The server refuses the form if a different user has signed in
/// since the page was shown.
#[component]
pub fn ForUser() -> impl IntoView {
    use_visit().user.map(|user| view! { <input type="hidden" name="user" value=user /> })
}

/// Put this on each page that offers mail. It shows only while the site has no mail relay.
#[component]
pub fn NoMailYet() -> impl IntoView {
    let text = "This site sends no mail yet. Mail that you ask for is kept until the people who run the site set that up.";
    (!use_site().sends_mail).then(|| view! { <p class="banner waiting">{text}</p> })
}

/// Shows the message about a submitted form. An error takes the keyboard focus, unless it is about
/// one field, in which case that field takes the focus.
#[component]
pub fn Banner(message: Option<Message>) -> impl IntoView {
    message.map(|Message { tone, text, field }| {
        let (class, role, focus) = match tone {
            Tone::Good => ("banner good", "status", false),
            Tone::Bad => ("banner bad", "alert", field.is_none()),
        };
        view! { <p id="message" class=class role=role tabindex=focus.then_some("-1") autofocus=focus>{text}</p> }
    })
}

/// The inner HTML for a textarea that shows `text`. The text is escaped here because Leptos does
/// not escape it. A line break is put in front because browsers drop a leading one.
pub fn textarea_html(text: &str) -> String {
    format!("\n{}", html_escape::encode_text(text))
}

/// The link to the next page of a list, if there is one.
#[component]
pub fn NextPage(label: &'static str, href: Option<String>) -> impl IntoView {
    href.map(|href| view! { <p class="links"><a href=href>{label}</a></p> })
}

/// A labelled input. If `message` is about this field, the input is marked as invalid and takes the
/// focus.
#[component]
pub fn Field(
    label: &'static str,
    name: &'static str,
    #[prop(default = "text")] kind: &'static str,
    #[prop(optional)] autocomplete: Option<&'static str>,
    #[prop(optional, into)] value: Option<String>,
    #[prop(optional)] hint: Option<&'static str>,
    #[prop(optional_no_strip)] message: Option<Message>,
) -> impl IntoView {
    let invalid = message.is_some_and(|message| message.field == Some(name));
    let hint_id = format!("{name}-hint");
    let described_by = if invalid { Some("message".into()) } else { hint.map(|_| hint_id.clone()) };
    view! {
        <div class="field">
            <label for=name>{label}</label>
            {hint.map(|hint| view! { <p class="hint" id=hint_id>{hint}</p> })}
            <input
                id=name
                name=name
                type=kind
                value=value
                autocomplete=autocomplete
                autofocus=invalid
                aria-invalid=invalid.then_some("true")
                aria-describedby=described_by
            />
        </div>
    }
}

#[component]
pub fn EmailField(value: String, message: Option<Message>) -> impl IntoView {
    view! { <Field label="Email" name="email" kind="email" autocomplete="username" value message /> }
}

#[component]
pub fn NewPasswordField(message: Option<Message>) -> impl IntoView {
    view! {
        <Field
            label="New password"
            name="password"
            kind="password"
            autocomplete="new-password"
            hint="At least 15 characters. A few unrelated words work well."
            message
        />
    }
}

/// Tells a password manager which account a new password belongs to.
#[component]
pub fn Username(email: String) -> impl IntoView {
    view! { <input hidden readonly type="email" autocomplete="username" value=email /> }
}

/// The form for entering the code from an unlock or reset mail.
#[component]
pub fn CodeForm(
    #[prop(optional)] code: String,
    #[prop(optional_no_strip)] message: Option<Message>,
) -> impl IntoView {
    view! {
        <PostForm action="/unlock/code">
            <Field label="Code from the mail" name="code" autocomplete="one-time-code" value=code message />
            <button>"Unlock this browser"</button>
        </PostForm>
    }
}

/// Shows the `rows` as a list, or the text `empty` if there are none.
#[component]
pub fn List<Row: IntoView + 'static>(empty: &'static str, rows: Vec<Row>) -> impl IntoView {
    if rows.is_empty() {
        Either::Left(view! { <p class="empty">{empty}</p> })
    } else {
        Either::Right(view! { <ul class="rows">{rows}</ul> })
    }
}
