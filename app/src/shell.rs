//! The HTML document around each page's content: the head, the navigation and the footer.

use std::sync::Arc;

use hydration_context::SsrSharedContext;
use leptos::{nonce::Nonce, prelude::*};

use crate::widgets::{ForUser, PostForm};

/// A view model that can be rendered as a page.
pub trait Page {
    /// The text of both the page's heading and the browser tab's title.
    fn title(&self) -> String;

    fn view(self) -> AnyView;
}

/// A page whose content is rendered once and reused. The content must be the same for all visitors,
/// and must have no islands.
#[derive(Clone)]
pub struct Prerendered {
    title: Arc<str>,
    html: Arc<str>,
}

impl Prerendered {
    pub fn new(page: impl Page) -> Self {
        Self { title: page.title().into(), html: page.view().to_html().into() }
    }
}

impl Page for Prerendered {
    fn title(&self) -> String {
        self.title.to_string()
    }

    fn view(self) -> AnyView {
        view! { <div inner_html=self.html></div> }.into_any()
    }
}

/// The facts about the request and the build that are needed to render any page. Components can
/// read it from the Leptos context.
#[derive(Clone, Debug)]
pub struct Frame {
    pub path: String,
    /// The page of this site to return to after signing in.
    pub next: Option<String>,
    pub signed_in: bool,
    /// The id of the signed-in user. It is `None` on an error page, which looks up no session.
    pub user: Option<String>,
    pub demo: bool,
    /// False while the site has no mail relay. Mail is then stored, but not sent.
    pub sends_mail: bool,
    /// The folder of the stylesheet and the islands, without a leading slash.
    pub assets: &'static str,
    pub has_islands: bool,
    /// A random value for each response. The Content-Security-Policy allows inline scripts that
    /// carry it, such as the islands' loader.
    pub nonce: String,
    /// The `once` field of this page's forms: a new id, or the posted form's own if this page answers a post.
    pub once: String,
}

impl Frame {
    /// Adds the page to return to, if there is one, to the query of `address`.
    pub fn with_next(&self, address: &str) -> String {
        let Some(page) = &self.next else { return address.into() };
        let page: String = form_urlencoded::byte_serialize(page.as_bytes()).collect();
        let separator = if address.contains('?') { '&' } else { '?' };
        format!("{address}{separator}next={page}")
    }
}

/// Renders the whole document to a string. Unlike streaming, this lets the handler choose the
/// status afterwards, and leaves no reactive state alive after the call.
pub fn render(frame: &Frame, page: impl Page) -> String {
    let owner = Owner::new_root(Some(Arc::new(SsrSharedContext::new_islands())));
    let html = owner.with(|| {
        provide_context(Nonce::from_value(frame.nonce.as_str()));
        provide_context(frame.clone());
        document(frame, page.title(), page.view()).to_html()
    });
    owner.unset();
    html
}

fn document(frame: &Frame, title: String, content: AnyView) -> AnyView {
    let asset = |name| format!("/{}/{name}", frame.assets);
    view! {
        <!DOCTYPE html>
        <html lang="en">
            <head>
                <meta charset="utf-8" />
                <meta name="viewport" content="width=device-width, initial-scale=1" />
                <title>{format!("{title} · Catraca")}</title>
                <link rel="icon" href=asset("icon.svg") />
                <link rel="stylesheet" href=asset("style.css") />
                {frame.has_islands.then(|| islands_loader(frame))}
            </head>
            <body>
                <a class="skip" href="#main">"Skip to the content"</a>
                <header>
                    <a class="brand" href="/">
                        <img src=asset("icon.svg") alt="" width="28" height="28" />
                        "Catraca"
                    </a>
                    {navigation(frame)}
                </header>
                <main id="main">
                    <h1>{title}</h1>
                    {content}
                </main>
                <footer>"A rate limit is a decision about who suffers when Redis goes down."</footer>
            </body>
        </html>
    }
    .into_any()
}

/// Leptos starts the islands when the browser reports an idle moment, and on a busy machine
/// Chromium may never report one. The inline script removes `requestIdleCallback`, so that Leptos
/// starts them at once.
fn islands_loader(frame: &Frame) -> AnyView {
    let options =
        LeptosOptions::builder().output_name("islands").site_pkg_dir(frame.assets).build();
    view! {
        <script nonce=frame.nonce.clone()>"delete window.requestIdleCallback;"</script>
        <HydrationScripts options islands=true />
    }
    .into_any()
}

fn navigation(frame: &Frame) -> AnyView {
    let links = [
        (frame.demo, "/lab", "Lab"),
        (frame.demo, "/inbox", "Inbox"),
        (true, "/api/docs", "API"),
        (frame.signed_in, "/notifications", "Notifications"),
        (frame.signed_in, "/account", "Account"),
        (!frame.signed_in, "/login", "Sign in"),
    ];
    let links = links.into_iter().filter(|(shown, ..)| *shown).map(|(_, href, label)| {
        let address = if href == "/login" { frame.with_next(href) } else { href.into() };
        view! { <a href=address aria-current=(frame.path == href).then_some("page")>{label}</a> }
    });
    let sign_out =
        || view! { <PostForm action="/logout"><ForUser /><button>"Sign out"</button></PostForm> };
    // An error page has no sign-out button. It lacks the user's id for `ForUser`, so the button
    // could sign out a different user who has signed in since.
    let sign_out = frame.user.is_some().then(sign_out);
    view! { <nav aria-label="Site">{links.collect_view()} {sign_out}</nav> }.into_any()
}
