//! Notices a password that was pasted into a URL as it is. For `REDIS_URL`, the limiter does this.

/// A `/`, `?` or `#` in a password ends the host early, and leaves the login's `@` further back. The URL
/// may still parse, as `smtp://ana:48#wren@host` does, and would then lead to a host named `ana`.
///
/// The message repeats no part of the URL.
pub fn ensure_it_is_encoded(setting: &str, url: &str) -> anyhow::Result<()> {
    let (_, rest) = url.split_once("://").unwrap_or_default();
    let from_the_end_of_the_host = rest.trim_start_matches(|letter| !"/?#".contains(letter));
    // PostgreSQL also takes its login in options, where an `@` is allowed and a `#` is not.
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
