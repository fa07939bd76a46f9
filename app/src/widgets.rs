//! The parts that several pages share.

use leptos::prelude::*;

use crate::pages::{Message, Tone};

/// The message about a form as a whole, or about the field that it names.
#[component]
pub fn Banner(message: Option<Message>) -> impl IntoView {
    message.map(|Message { tone, text, .. }| {
        let (class, role) = match tone {
            Tone::Good => ("banner good", "status"),
            Tone::Bad => ("banner bad", "alert"),
        };
        view! { <p id="message" class=class role=role>{text}</p> }
    })
}

/// A labelled input. If `message` is about it, it is marked and takes the focus.
#[component]
pub fn Field(
    label: &'static str,
    name: &'static str,
    #[prop(default = "text")] kind: &'static str,
    #[prop(default = "off")] autocomplete: &'static str,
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
    .into_any()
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

/// Where the code of an unlock mail is pasted.
#[component]
pub fn CodeForm(
    #[prop(optional)] code: String,
    #[prop(optional_no_strip)] message: Option<Message>,
) -> impl IntoView {
    view! {
        <form method="post" action="/unlock/code">
            <Field label="Code from the mail" name="code" autocomplete="one-time-code" value=code message />
            <button>"Unlock this browser"</button>
        </form>
    }
    .into_any()
}

/// `items` as a list, or `empty` in its place.
pub fn list_or(
    empty: &'static str,
    items: impl Iterator<Item = impl IntoView + 'static>,
) -> AnyView {
    let items: Vec<_> = items.map(IntoAny::into_any).collect();
    if items.is_empty() {
        view! { <p class="empty">{empty}</p> }.into_any()
    } else {
        view! { <ul class="rows">{items}</ul> }.into_any()
    }
}
