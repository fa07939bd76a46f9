use std::time::Duration;

use axum::http::HeaderMap;
use axum_extra::extract::CookieJar;
use cookie::{Cookie, SameSite};

use crate::{
    accounts::{BrowserCookie, Secret, browsers, sessions},
    auth::SignedIn,
    services::Site,
};

const SESSION: &str = "catraca_session";
const BROWSER: &str = "catraca_browser";

pub fn session(site: &Site, headers: &HeaderMap) -> Option<Secret> {
    Secret::parse(CookieJar::from_headers(headers).get(&name(site, SESSION))?.value())
}

pub fn browser(site: &Site, headers: &HeaderMap) -> BrowserCookie {
    let jar = CookieJar::from_headers(headers);
    jar.get(&name(site, BROWSER))
        .map(|cookie| BrowserCookie::parse(cookie.value()))
        .unwrap_or_default()
}

pub fn sign_in(site: &Site, SignedIn { session, known_as }: SignedIn) -> CookieJar {
    remember(site, &known_as).add(cookie(
        site,
        SESSION,
        session.expose().into(),
        sessions::LIFETIME,
    ))
}

pub fn remember(site: &Site, known_as: &BrowserCookie) -> CookieJar {
    CookieJar::new().add(cookie(site, BROWSER, known_as.expose(), browsers::LIFETIME))
}

pub fn sign_out(site: &Site) -> CookieJar {
    CookieJar::new().add(cookie(site, SESSION, String::new(), Duration::ZERO))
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
