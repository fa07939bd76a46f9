//! The HTML document around each page's content: the head, the navigation and the footer.

use leptos::{nonce::use_nonce, prelude::*};
use leptos_meta::{MetaTags, Title, provide_meta_context};

use crate::{
    context::{use_path, use_site, use_visit, with_next},
    widgets::{ForUser, PostForm},
};

#[component]
pub fn Shell(
    /// The name of the WebAssembly bundle that has the page's islands, unless the build has none.
    bundle: Option<&'static str>,
    children: Children,
) -> impl IntoView {
    provide_meta_context();
    let asset = |name| format!("/{}/{name}", use_site().assets);
    view! {
        <!DOCTYPE html>
        <html lang="en">
            <head>
                <meta charset="utf-8" />
                <meta name="viewport" content="width=device-width, initial-scale=1" />
                <link rel="icon" href=asset("icon.svg") />
                <link rel="stylesheet" href=asset("style.css") />
                {bundle.map(|bundle| view! { <IslandsLoader bundle /> })}
                <MetaTags />
            </head>
            <body>
                <a class="skip" href="#main">"Skip to the content"</a>
                <header>
                    <a class="brand" href="/">
                        <img src=asset("icon.svg") alt="" width="28" height="28" />
                        "Catraca"
                    </a>
                    <Navigation />
                </header>
                {children()}
                <footer>"A rate limit is a decision about who suffers when Redis goes down."</footer>
            </body>
        </html>
    }
}

/// The outermost component of every page.
#[component]
pub fn Main(
    /// The text of both the heading and the browser tab's title. `leptos_meta` does not escape a title, so
    /// this must not be a user's text.
    title: &'static str,
    children: Children,
) -> impl IntoView {
    view! {
        <Title text=format!("{title} · Catraca") />
        <main id="main">
            <h1>{title}</h1>
            {children()}
        </main>
    }
}

/// Leptos starts the islands when the browser reports an idle moment, and on a busy machine
/// Chromium may never report one. The inline script removes `requestIdleCallback`, so that Leptos
/// starts them at once.
#[component]
fn IslandsLoader(bundle: &'static str) -> impl IntoView {
    let options =
        LeptosOptions::builder().output_name(bundle).site_pkg_dir(use_site().assets).build();
    view! {
        <script nonce=use_nonce()>"delete window.requestIdleCallback;"</script>
        <HydrationScripts options islands=true />
    }
}

#[component]
fn Navigation() -> impl IntoView {
    let (visit, path) = (use_visit(), use_path());
    let mut links = use_site().more_links.to_vec();
    links.push(("/api/docs", "API"));
    if visit.signed_in {
        links.push(("/notifications", "Notifications"));
        links.push(("/account", "Account"));
    } else {
        links.push(("/login", "Sign in"));
    }
    let links = links.into_iter().map(|(href, label)| {
        let address = if href == "/login" { with_next(href) } else { href.into() };
        view! { <a href=address aria-current=(path == href).then_some("page")>{label}</a> }
    });
    // An error page has no sign-out button. It lacks the user's id for `ForUser`, so the button
    // could sign out a different user who has signed in since.
    let sign_out = visit.user.is_some().then(|| {
        view! { <PostForm action="/logout"><ForUser /><button>"Sign out"</button></PostForm> }
    });
    view! { <nav aria-label="Site">{links.collect_view()} {sign_out}</nav> }
}
