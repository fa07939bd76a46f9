use std::time::Duration;

use axum::http::{
    HeaderMap,
    header::{COOKIE, SET_COOKIE},
};
use axum_extra::extract::CookieJar;
use cookie::{Cookie, SameSite};

use crate::{
    accounts::{BrowserCookie, EmailAddress, Secret, browsers, sessions},
    auth::SignInCookies,
    services::Site,
};

const SESSION: &str = "catraca_session";
const BROWSER: &str = "catraca_browser";
/// A random secret that goes into the idempotency key of each form that this browser posts. See
/// `accounts::idempotency`.
const FORMS: &str = "catraca_forms";
/// The email that was last typed. It fills in the next form, and tells `/login` which account's
/// lock to show.
const EMAIL: &str = "catraca_email";
/// The page that a visitor last wanted while signed out. An emailed link leads on to it.
const NEXT: &str = "catraca_next";
/// A random value, and then the ids of the news that this browser may be shown. See `web::news`.
const NEWS: &str = "catraca_news";

/// How long the cookies last that lead from one page to the next. It is enough for a mail to wait an
/// hour, and for its link to be used in the two hours after that.
const SHORT_LIFETIME: Duration = Duration::from_secs(4 * 3600);

pub fn session(site: &Site, headers: &HeaderMap) -> Option<Secret> {
    Secret::parse(&read(site, headers, SESSION)?)
}

/// Whether a response signs the browser in or out, given the session cookie of its request.
pub fn replaces_session(site: &Site, response: &HeaderMap, old: Option<Secret>) -> bool {
    let lines = response.get_all(SET_COOKIE).iter().filter_map(|line| line.to_str().ok());
    let mut cookies = lines.flat_map(Cookie::parse);
    cookies.any(|new| new.name() == name(site, SESSION) && Secret::parse(new.value()) != old)
}

pub fn browser(site: &Site, headers: &HeaderMap) -> BrowserCookie {
    BrowserCookie::parse(&read(site, headers, BROWSER).unwrap_or_default())
}

pub fn forms(site: &Site, headers: &HeaderMap) -> Option<Secret> {
    Secret::parse(&read(site, headers, FORMS)?)
}

pub fn new_forms(site: &Site) -> CookieJar {
    let secret = Secret::generate().expose().into();
    CookieJar::new().add(cookie(site, FORMS, secret, browsers::LIFETIME))
}

pub fn news(site: &Site, headers: &HeaderMap) -> Vec<String> {
    read(site, headers, NEWS).unwrap_or_default().split('.').skip(1).map(Into::into).collect()
}

/// The cookie's random value makes it change, even if `ids` are the same as before.
pub fn keep_news(site: &Site, ids: &[String]) -> CookieJar {
    let mut parts = vec![rand::random::<u64>().to_string()];
    parts.extend_from_slice(ids);
    CookieJar::new().add(cookie(site, NEWS, parts.join("."), SHORT_LIFETIME))
}

pub fn email(site: &Site, headers: &HeaderMap) -> Option<String> {
    read(site, headers, EMAIL).filter(|email| email.parse::<EmailAddress>().is_ok())
}

/// Remembers the typed email in a cookie. Text that is not a valid address is not stored, because
/// it may be a password that was typed into the wrong field.
pub fn keep_email(site: &Site, typed: &str) -> Option<CookieJar> {
    let keep = |_| CookieJar::new().add(cookie(site, EMAIL, typed.trim().into(), SHORT_LIFETIME));
    typed.parse::<EmailAddress>().ok().map(keep)
}

pub fn next(site: &Site, headers: &HeaderMap) -> Option<String> {
    read(site, headers, NEXT)
}

pub fn keep_next(site: &Site, page: &str) -> CookieJar {
    CookieJar::new().add(cookie(site, NEXT, page.into(), SHORT_LIFETIME))
}

/// The cookies to set after a right password, link or code. They mark the browser as known to the
/// account. With a session, they also delete what was remembered on the way to signing in. Without one,
/// as after an unlock, they remember the email, so that `/login` shows the form for that account.
pub fn after_sign_in(site: &Site, sign_in_cookies: &SignInCookies) -> CookieJar {
    let SignInCookies { email, browser_cookie, session, .. } = sign_in_cookies;
    let jar =
        CookieJar::new().add(cookie(site, BROWSER, browser_cookie.expose(), browsers::LIFETIME));
    match session {
        Some(session) => jar
            .add(cookie(site, SESSION, session.expose().into(), sessions::LIFETIME))
            .add(removal(site, EMAIL))
            .add(removal(site, NEXT)),
        None => jar.add(cookie(site, EMAIL, email.as_str().into(), SHORT_LIFETIME)),
    }
}

pub fn sign_out(site: &Site) -> CookieJar {
    CookieJar::new().add(removal(site, SESSION))
}

/// Reads one cookie. `CookieJar::from_headers` is not used, because it skips the whole `Cookie`
/// header if any cookie in it, even another application's, has a byte that is not ASCII.
fn read(site: &Site, headers: &HeaderMap, plain_name: &str) -> Option<String> {
    let name = name(site, plain_name);
    let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let cookies = lines.flat_map(Cookie::split_parse_encoded).flatten();
    Some(cookies.filter(|cookie| cookie.name() == name).last()?.value().into())
}

/// On HTTPS, cookie names get the `__Host-` prefix. Browsers then do not let another host of the
/// same domain set the cookie.
fn name(site: &Site, name: &str) -> String {
    if site.is_https() { format!("__Host-{name}") } else { name.into() }
}

fn removal(site: &Site, plain_name: &str) -> Cookie<'static> {
    cookie(site, plain_name, String::new(), Duration::ZERO)
}

fn cookie(site: &Site, plain_name: &str, value: String, lifetime: Duration) -> Cookie<'static> {
    Cookie::build((name(site, plain_name), value))
        .path("/")
        .http_only(true)
        .secure(site.is_https())
        .same_site(SameSite::Lax)
        .max_age(lifetime.try_into().unwrap_or_default())
        .build()
}
