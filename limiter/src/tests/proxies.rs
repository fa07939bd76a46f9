//! Which address a request is counted for.

use axum::http::{HeaderMap, HeaderName, HeaderValue, header::FORWARDED};

use crate::http::TrustedProxies;

fn client(peer: &str, lines: &[&[u8]]) -> String {
    let mut headers = HeaderMap::new();
    for line in lines {
        headers.append("x-forwarded-for", HeaderValue::from_bytes(line).unwrap());
    }
    let proxies: TrustedProxies = " 10.0.0.0/8, ::1 ".parse().unwrap();
    proxies.client(peer.parse().unwrap(), &headers).to_string()
}

#[test]
fn an_untrusted_peer_is_the_client_whatever_it_claims() {
    assert_eq!(client("192.0.2.1", &[b"203.0.113.7"]), "192.0.2.1");
}

#[test]
fn the_rightmost_untrusted_entry_is_the_client() {
    for lines in [
        &[&b"198.51.100.1, 203.0.113.7"[..]][..],
        &[b"203.0.113.7, 10.0.0.2,10.0.0.3"],
        &[b"198.51.100.1", b"203.0.113.7", b"10.0.0.2"],
        &[b"\xff rubbish, 203.0.113.7,"],
    ] {
        assert_eq!(client("::ffff:10.0.0.1", lines), "203.0.113.7");
    }
}

#[test]
fn every_form_that_proxies_write_is_read() {
    for entry in ["203.0.113.7:4711", "\"203.0.113.7\"", "::ffff:203.0.113.7"] {
        assert_eq!(client("::1", &[entry.as_bytes()]), "203.0.113.7");
    }
    for entry in ["2001:DB8::1", "[2001:db8::1]", "[2001:db8::1]:443", "2001:db8::1%eth0"] {
        assert_eq!(client("::1", &[entry.as_bytes()]), "2001:db8::1");
    }
}

#[test]
fn only_the_chosen_header_is_read() {
    for (name, value, expected) in [
        ("X-Real-IP", "203.0.113.7", "203.0.113.7"),
        (" cf-connecting-ip", "2001:db8::1", "2001:db8::1"),
        (
            "Forwarded",
            r#"for=6.6.6.6, proto=https; For="[2001:db8::1]:47";by=_a, for=10.0.0.2"#,
            "2001:db8::1",
        ),
        ("Forwarded", "for=6.6.6.6, for=unknown", "10.0.0.1"),
        ("Forwarded", "for=6.6.6.6, proto=https", "10.0.0.1"),
    ] {
        let proxies = "10.0.0.0/8".parse::<TrustedProxies>().unwrap().header(name).unwrap();
        let mut headers = HeaderMap::new();
        headers.insert("x-forwarded-for", HeaderValue::from_static("6.6.6.6"));
        headers.insert(name.trim().parse::<HeaderName>().unwrap(), HeaderValue::from_static(value));
        assert_eq!(proxies.client([10, 0, 0, 1].into(), &headers).to_string(), expected);
        assert_eq!(proxies.client([192, 0, 2, 1].into(), &headers).to_string(), "192.0.2.1");
    }
}

#[test]
fn an_unreadable_entry_gives_the_peer() {
    assert_eq!(client("10.0.0.1", &[b"203.0.113.7, unknown, 10.0.0.2"]), "10.0.0.1");
    assert_eq!(client("10.0.0.1", &[]), "10.0.0.1");
}

#[test]
fn text_in_the_quotes_of_forwarded_is_never_the_address() {
    let proxies = "10.0.0.0/8".parse::<TrustedProxies>().unwrap().header("Forwarded").unwrap();
    for (value, expected) in [
        (r#"for=203.0.113.7;host="a.example;for=198.51.100.9""#, "203.0.113.7"),
        (r#"for=203.0.113.7;host="a.example, for=198.51.100.9""#, "203.0.113.7"),
        (r#"for=203.0.113.7;host="a\";for=198.51.100.9;x=\"b""#, "203.0.113.7"),
        (r#"host="a;for=198.51.100.9\\";for=203.0.113.7"#, "203.0.113.7"),
        // The client has left a quote open, to swallow what the proxy appends.
        (r#"for=198.51.100.9;x=", for="203.0.113.7""#, "203.0.113.7"),
        (r#"for=198.51.100.9;x="\, for=203.0.113.7"#, "203.0.113.7"),
        // RFC 7239 allows each parameter once in an element.
        ("for=203.0.113.7;host=a;for=198.51.100.9", "10.0.0.1"),
    ] {
        let headers = HeaderMap::from_iter([(FORWARDED, HeaderValue::from_static(value))]);
        assert_eq!(proxies.client([10, 0, 0, 1].into(), &headers).to_string(), expected, "{value}");
    }
}

#[test]
fn a_list_that_trusts_everyone_gives_the_entry_of_the_nearest_proxy() {
    for (list, entries, expected) in [
        ("0.0.0.0/0", "198.51.100.9, 203.0.113.7", "203.0.113.7"),
        ("0.0.0.0/0, ::/0", "198.51.100.9, 2001:db8::1", "2001:db8::1"),
        ("0.0.0.0/1, 128.0.0.0/1", "198.51.100.9, 203.0.113.7", "203.0.113.7"),
        ("0.0.0.0/0, 10.0.0.0/8", "198.51.100.9, 203.0.113.7, 10.0.0.2", "203.0.113.7"),
        ("0.0.0.0/0, fc00::/7", "198.51.100.9, 203.0.113.7, fd00::2", "203.0.113.7"),
    ] {
        let proxies: TrustedProxies = list.parse().unwrap();
        let mut headers = HeaderMap::new();
        headers.insert("x-forwarded-for", HeaderValue::from_static(entries));
        assert_eq!(proxies.client([192, 0, 2, 1].into(), &headers).to_string(), expected, "{list}");
    }
}
