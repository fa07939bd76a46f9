//! Reads the addresses that proxies put into a header, such as `X-Forwarded-For` or `Forwarded`.
//!
//! Each proxy appends its entry, so the left end of a header is whatever the client chose to write.
//! The header is therefore read from the right, and as bytes. Then neither an open quote nor invalid
//! text from the client can spoil what a proxy appended.

use std::net::{IpAddr, SocketAddr};

use axum::http::{HeaderMap, HeaderName, header::FORWARDED};

/// The address in each entry of the header `name`, starting with the rightmost. An entry that has no
/// readable address gives `None`.
pub(super) fn addresses<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = Option<IpAddr>> + use<'a> {
    let has_parameters = name == FORWARDED;
    (headers.get_all(name).iter().rev())
        .flat_map(|line| rsplit_outside_quotes(line.as_bytes(), b','))
        .filter(|entry| !entry.is_empty())
        .map(move |entry| parse_address(if has_parameters { for_parameter(entry)? } else { entry }))
}

/// The value of `for` in an entry of `Forwarded`, such as `proto=https;for=192.0.2.1`. RFC 7239 allows
/// an entry only one.
fn for_parameter(entry: &[u8]) -> Option<&[u8]> {
    let mut values = rsplit_outside_quotes(entry, b';').filter_map(|parameter| {
        let (name, value) = parameter.split_at_checked("for=".len())?;
        name.eq_ignore_ascii_case(b"for=").then_some(value)
    });
    match (values.next(), values.next()) {
        (Some(only_one), None) => Some(only_one),
        _ => None,
    }
}

/// Splits `text` at each `separator` that is not in a quoted string, and returns the trimmed parts from
/// right to left.
fn rsplit_outside_quotes(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let mut is_quoted = false;
    let mut index = text.len();
    let is_a_separator = move |byte: &u8| {
        index -= 1;
        // Going leftwards, a string starts at its closing quote and ends at its opening quote. The opening
        // quote always follows `=`, so a quote that follows a backslash is part of the text.
        let is_escaped = is_quoted && text[..index].ends_with(b"\\");
        if *byte == b'"' && !is_escaped {
            is_quoted = !is_quoted;
        }
        *byte == separator && !is_quoted
    };
    text.rsplit(is_a_separator).map(<[u8]>::trim_ascii)
}

/// Proxies write addresses bare, quoted, in brackets, with a port, or with an IPv6 zone.
fn parse_address(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?.trim_matches('"');
    let bare = text.trim_start_matches('[').split([']', '%']).next()?;
    let with_port = || text.parse().ok().map(|address: SocketAddr| address.ip());
    bare.parse().ok().or_else(with_port).map(|address: IpAddr| address.to_canonical())
}
