use std::time::Duration;

use axum::http::{HeaderMap, header::COOKIE};
use axum_extra::extract::CookieJar;
use cookie::{Cookie, SameSite};

use crate::{
    accounts::{BrowserCookie, EmailAddress, Secret, browsers, sessions},
    auth::Admission,
    services::Site,
};

const SESSION: &str = "catraca_session";
const BROWSER: &str = "catraca_browser";
/// The browser's part of each idempotency key: see `accounts::idempotency`.
const FORMS: &str = "catraca_forms";
/// The email that was last typed, for the next form and for the lock page.
const EMAIL: &str = "catraca_email";
/// Never read: see [`expire_cached_pages`].
const CACHE: &str = "catraca_cache";

const EMAIL_LASTS: Duration = Duration::from_secs(4 * 3600);

pub fn session(site: &Site, headers: &HeaderMap) -> Option<Secret> {
    Secret::parse(&read(site, headers, SESSION)?)
}

pub fn browser(site: &Site, headers: &HeaderMap) -> BrowserCookie {
    BrowserCookie::parse(&read(site, headers, BROWSER).unwrap_or_default())
}

pub fn forms(site: &Site, headers: &HeaderMap) -> Option<Secret> {
    Secret::parse(&read(site, headers, FORMS)?)
}

pub fn new_forms(site: &Site) -> CookieJar {
    random(site, FORMS)
}

/// Chromium keeps even `no-store` pages for its Back button, until a cookie changes. This changes
/// one, so that Back does not show a token or a session as live after it was ended.
pub fn expire_cached_pages(site: &Site) -> CookieJar {
    random(site, CACHE)
}

pub fn email(site: &Site, headers: &HeaderMap) -> Option<String> {
    read(site, headers, EMAIL).filter(|email| email.parse::<EmailAddress>().is_ok())
}

/// What is no email is not kept: it may be a password in the wrong field.
pub fn keep_email(site: &Site, typed: &str) -> Option<CookieJar> {
    let keep = |_| CookieJar::new().add(cookie(site, EMAIL, typed.trim().into(), EMAIL_LASTS));
    typed.parse::<EmailAddress>().ok().map(keep)
}

pub fn forget_email(site: &Site, request: &HeaderMap) -> Option<CookieJar> {
    let removal = cookie(site, EMAIL, String::new(), Duration::ZERO);
    read(site, request, EMAIL).map(|_| CookieJar::new().add(removal))
}

/// Makes the browser known, and signs it in if the admission has a session.
pub fn for_admission(site: &Site, Admission { known_as, session, .. }: &Admission) -> CookieJar {
    let jar = CookieJar::new().add(cookie(site, BROWSER, known_as.expose(), browsers::LIFETIME));
    match session {
        Some(session) => {
            jar.add(cookie(site, SESSION, session.expose().into(), sessions::LIFETIME))
        }
        None => jar,
    }
}

pub fn sign_out(site: &Site) -> CookieJar {
    CookieJar::new().add(cookie(site, SESSION, String::new(), Duration::ZERO))
}

/// `CookieJar::from_headers` would skip the whole header if another application's cookie in it had a
/// byte beyond ASCII.
fn read(site: &Site, headers: &HeaderMap, plain_name: &str) -> Option<String> {
    let name = name(site, plain_name);
    let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let cookies = lines.flat_map(Cookie::split_parse_encoded).flatten();
    Some(cookies.filter(|cookie| cookie.name() == name).last()?.value().into())
}

fn random(site: &Site, plain_name: &str) -> CookieJar {
    let value = Secret::generate().expose().into();
    CookieJar::new().add(cookie(site, plain_name, value, browsers::LIFETIME))
}

/// With the prefix, browsers let no other host of the domain set the cookie.
fn name(site: &Site, name: &str) -> String {
    if site.is_https() { format!("__Host-{name}") } else { name.into() }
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
