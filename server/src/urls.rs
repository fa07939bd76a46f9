//! Detects a password that was put into a URL without percent-encoding. The limiter crate has its
//! own check for `REDIS_URL`.

/// Fails if the URL's password seems to contain an unencoded `/`, `?` or `#`.
///
/// For example, `smtp://ana:48#wren@host` parses, but as host `ana` and port 48, because each of
/// those characters ends the host part. The sign of this mistake is an `@` after that character.
///
/// The error message includes no part of the URL, so it cannot leak the password.
pub fn ensure_it_is_encoded(setting: &str, url: &str) -> anyhow::Result<()> {
    let (_, rest) = url.split_once("://").unwrap_or_default();
    let from_the_end_of_the_host = rest.trim_start_matches(|letter| !"/?#".contains(letter));
    // PostgreSQL also accepts `user` and `password` as query parameters. There an `@` is fine, but
    // a `#` would cut the value short.
    let is_cut = |part: &str| match part.split_once('=') {
        Some(("user" | "password", value)) => value.contains('#'),
        _ => part.contains('@'),
    };
    anyhow::ensure!(
        !from_the_end_of_the_host.split(['?', '&']).any(is_cut),
        "the password in {setting} must be percent-encoded: \
         write # as %23, / as %2F, ? as %3F, @ as %40, & as %26, + as %2B and % as %25"
    );
    Ok(())
}
