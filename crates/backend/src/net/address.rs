//! Where a server listens.

use std::{fmt, net::Ipv6Addr, sync::Arc};

use crate::{
    ConfigError, ReadError,
    params::{Invalid, Value},
};

const MAX_HOST_BYTES: usize = 254;

/// `PORT` is the port of an address that names none.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address<const PORT: u16> {
    pub host: Arc<str>,
    pub port: u16,
}

impl<const PORT: u16> Address<PORT> {
    /// An address that a cluster gave for one of its servers.
    pub fn advertised(host: &str, port: impl TryInto<u16>) -> Result<Self, ReadError> {
        let address = port.try_into().ok().and_then(|port| Self::new(host, port));
        address.ok_or_else(|| ReadError::reply("a server advertises an address that is not valid"))
    }

    /// From two parameters. An IPv6 host may have brackets.
    pub fn of(host: &str, port: Option<u16>) -> Result<Self, ConfigError> {
        Self::new(host.trim_matches(['[', ']']), port.unwrap_or(PORT)).ok_or_else(|| {
            ConfigError::new(
                "the host must be a name or an IP address, with a port from 1 to 65535",
            )
        })
    }

    fn new(host: &str, port: u16) -> Option<Self> {
        let in_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let is_name = (1..=MAX_HOST_BYTES).contains(&host.len()) && host.chars().all(in_name);
        (port != 0 && (is_name || host.parse::<Ipv6Addr>().is_ok())).then(|| Self {
            host: host.into(),
            port,
        })
    }
}

impl<const PORT: u16> fmt::Display for Address<PORT> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(f, "[{host}]:{port}")
        } else {
            write!(f, "{host}:{port}")
        }
    }
}

impl<const PORT: u16> Value for Address<PORT> {
    /// A URL, written here by mistake, may hold a password.
    const SENSITIVE: bool = true;

    fn format() -> String {
        "host:port".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()),
            _ => (text, Some(PORT)),
        };
        let host = match host.strip_prefix('[') {
            Some(bracketed) => bracketed.strip_suffix(']'),
            None => Some(host).filter(|host| !host.contains(':')),
        };
        host.zip(port)
            .and_then(|(host, port)| Self::new(host, port))
            .ok_or("must be written as host:port, with no scheme".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_host_with_an_optional_port() {
        for (text, parsed) in [
            ("kafka.svc:9093", Some("kafka.svc:9093")),
            ("kafka", Some("kafka:9092")),
            ("[::1]:1", Some("[::1]:1")),
            ("[::1]", Some("[::1]:9092")),
            ("::1", None),
            (":9092", None),
            ("kafka:0", None),
            ("kafka:65536", None),
            ("SSL://kafka:9093", None),
            ("user@kafka:9092", None),
        ] {
            let address = Address::<9092>::parse(text).ok().map(|a| a.to_string());
            assert_eq!(address.as_deref(), parsed, "{text}");
        }
    }
}
