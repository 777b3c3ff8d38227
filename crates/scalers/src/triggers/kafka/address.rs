//! Where a broker listens.

use std::{fmt, net::Ipv6Addr, sync::Arc};

use crate::{
    ReadError,
    params::{Invalid, Value},
};

const DEFAULT_PORT: u16 = 9092;
const MAX_HOST_BYTES: usize = 254;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    pub host: Arc<str>,
    pub port: u16,
}

impl Address {
    /// An address that the cluster gave for one of its brokers.
    pub fn advertised(host: &str, port: i32) -> Result<Self, ReadError> {
        let address = port.try_into().ok().and_then(|port| Self::new(host, port));
        address.ok_or_else(|| ReadError::reply("a broker advertises an address that is not valid"))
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

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(f, "[{host}]:{port}")
        } else {
            write!(f, "{host}:{port}")
        }
    }
}

impl Value for Address {
    /// A URL, written here by mistake, may hold a password.
    const SENSITIVE: bool = true;

    fn format() -> String {
        "host:port".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()),
            _ => (text, Some(DEFAULT_PORT)),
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
            let address = Address::parse(text).ok().map(|a| a.to_string());
            assert_eq!(address.as_deref(), parsed, "{text}");
        }
    }
}
