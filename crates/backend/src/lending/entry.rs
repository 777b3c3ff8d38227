//! The entries of the annotation `shoal.dev/allowed-hosts`.

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr},
};

use wildmatch::WildMatch;

use crate::error::quoted;

const MAX_ENTRIES: usize = 256;
const MAX_HOST_BYTES: usize = 254;

/// How well a connection proves that it leads to the host that it names, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Security {
    /// By TLS, with the operator's roots or the lender's.
    Verified,
    /// By the network alone.
    Plain,
    /// The tenant has weakened TLS, or asks the server for another name.
    Unverified,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Entry {
    pub host: String,
    /// `None` for any.
    pub port: Option<u16>,
    /// The worst that will do.
    pub security: Security,
}

/// The annotation's entries in their plainest form, or what is wrong with it.
pub fn allowed_hosts(text: &str) -> Result<Vec<String>, String> {
    Ok(parse(text)?.iter().map(Entry::to_string).collect())
}

/// Entries are parted by commas or white space. They may also be written as a list in JSON or YAML.
pub(super) fn parse(text: &str) -> Result<Vec<Entry>, String> {
    let text = text.trim();
    let is_one_address = |inner: &str| inner.parse::<Ipv6Addr>().is_ok() || inner.contains("],");
    let list = text.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    let text = list.filter(|it| !is_one_address(it)).unwrap_or(text);
    let words = text.split(|c: char| c == ',' || c.is_whitespace());
    let words = words.map(|word| word.trim_matches(['"', '\'']));
    let words: Vec<_> = words.filter(|it| !matches!(*it, "" | "-")).collect();
    if words.len() > MAX_ENTRIES {
        return Err(format!("has more than {MAX_ENTRIES} entries"));
    }
    let entry = |word: &str| {
        // A URL's password must not be quoted.
        let shown = quoted(word.rsplit('@').next().unwrap_or(word));
        Entry::parse(&word.to_ascii_lowercase())
            .ok_or_else(|| format!("has {shown}, which is not a host with an optional port"))
    };
    words.into_iter().map(entry).collect()
}

/// In lower case, with no brackets and no final dot.
pub(super) fn normal(host: &str) -> String {
    let host = host.trim_matches(['[', ']']).trim_end_matches('.');
    host.to_ascii_lowercase()
}

impl Entry {
    fn parse(text: &str) -> Option<Self> {
        let prefixes = [
            ("unverified:", Security::Unverified, None),
            ("tls://", Security::Verified, None),
            ("https://", Security::Verified, Some(443)),
            ("http://", Security::Plain, Some(80)),
            ("", Security::Plain, None),
        ];
        let strip = |(prefix, security, port)| Some((text.strip_prefix(prefix)?, security, port));
        let (rest, security, usual_port) = prefixes.into_iter().find_map(strip)?;
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        let (host, port) = match rest.rsplit_once(':') {
            _ if rest.parse::<Ipv6Addr>().is_ok() || rest.ends_with(']') => (rest, usual_port),
            Some((host, "*")) => (host, None),
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (rest, usual_port),
        };
        let host = normal(host);
        let in_name = |c: char| c.is_ascii_alphanumeric() || "-._*".contains(c);
        let is_name = (1..=MAX_HOST_BYTES).contains(&host.len()) && host.chars().all(in_name);
        (is_name || host.parse::<Ipv6Addr>().is_ok()).then_some(Self {
            // Whoever may name any host has no need to pose as another.
            security: if text == "*" {
                Security::Unverified
            } else {
                security
            },
            host,
            port,
        })
    }

    /// `wanted` has no wildcard.
    pub fn covers(&self, wanted: &Self) -> bool {
        // Anyone can register a name that begins like an address.
        let is_numeric = self.host.starts_with(|c: char| c.is_ascii_digit())
            && (self.host.chars()).all(|c| c.is_ascii_digit() || ".*".contains(c));
        wanted.security <= self.security
            && self.port.is_none_or(|port| Some(port) == wanted.port)
            && (!is_numeric || wanted.host.parse::<IpAddr>().is_ok())
            && WildMatch::new(&self.host).matches(&wanted.host)
    }

    pub fn address(&self) -> String {
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        match self.host.contains(':') {
            true => format!("[{}]{port}", self.host),
            false => format!("{}{port}", self.host),
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = match self.security {
            Security::Verified => "tls://",
            Security::Plain => "",
            Security::Unverified => "unverified:",
        };
        write!(f, "{prefix}{}", self.address())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_means_the_same_however_it_is_typed() {
        let clean = parse("a.example,tls://b.example:443,[::1]:80").unwrap();
        for text in [
            " A.example. , https://b.example/ , http://[::1],",
            "a.example\r\ntls://b.example:443\n[::1]:80\n",
            "- a.example:*\n- https://b.example\n- '[::1]:80'",
            r#"["a.example", "https://b.example", "[::1]:80"]"#,
        ] {
            assert_eq!(parse(text).unwrap(), clean, "{text}");
        }
        assert_eq!(parse("[::1]"), parse("::1"));
        assert_eq!(parse("[::1],[::2]"), parse("::1 ::2"));
    }

    #[test]
    fn what_is_no_host_is_named_without_a_password() {
        for text in ["a/b", "a:b", "https://a/path", "amqp://u:hunter2@a", "a;b"] {
            let fault = parse(text).unwrap_err();
            assert!(fault.contains("not a host") && !fault.contains("hunter2"));
        }
        assert!(parse(&"a,".repeat(MAX_ENTRIES + 1)).is_err());
    }

    #[test]
    fn an_entry_covers_its_hosts_and_ports_with_as_much_security_or_more() {
        for (entry, covered, others) in [
            (
                "a.example",
                "a.example:1 tls://a.example:2",
                "unverified:a.example:1 b.a.example:1",
            ),
            (
                "tls://*.example:1",
                "tls://a.b.example:1",
                "a.example:1 tls://a.example:2 tls://example:1",
            ),
            ("unverified:a", "unverified:a:1 a:1", "unverified:b:1"),
            ("10.0.*", "10.0.0.1:1", "10.0.example.com:1"),
            ("*", "unverified:a:1 [::1]:1", ""),
        ] {
            let entry = &parse(entry).unwrap()[0];
            assert!(
                parse(covered).unwrap().iter().all(|it| entry.covers(it)),
                "{entry}"
            );
            assert!(
                !parse(others).unwrap().iter().any(|it| entry.covers(it)),
                "{entry}"
            );
        }
    }
}
