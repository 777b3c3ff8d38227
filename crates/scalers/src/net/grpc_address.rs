//! A gRPC server's address, in the spellings that gRPC's own clients take.

use std::fmt;

use url::Host;

use crate::{
    ConfigError,
    params::{Invalid, Value},
};

const DEFAULT_PORT: u16 = 443;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    host: Host,
    port: u16,
}

impl Value for Address {
    /// A URL put here by mistake may hold a password.
    const SENSITIVE: bool = true;

    fn format() -> String {
        "`host:port`".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        let target = text
            .strip_prefix("dns:///")
            .or_else(|| text.strip_prefix("passthrough:///"))
            // `dns:9090` is a host of that name.
            .or_else(|| text.strip_prefix("dns:").filter(|rest| rest.contains(':')))
            .unwrap_or(text);
        let (host, port) = match target.rsplit_once(':') {
            Some((host, port)) if !target.ends_with(']') => (host, port.parse().ok()),
            _ => (target, Some(DEFAULT_PORT)),
        };
        match (Host::parse(host), port) {
            (Ok(host), Some(port @ 1..)) => Ok(Self { host, port }),
            _ => Err("must be written as host:port or dns:///host:port".into()),
        }
    }
}

impl Address {
    pub fn host_and_port(&self) -> Result<super::Address<DEFAULT_PORT>, ConfigError> {
        super::Address::of(&self.host.to_string(), Some(self.port))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_a_host_and_a_port() {
        for (text, expected) in [
            ("scaler.shop:9090", "scaler.shop:9090"),
            ("dns:///Scaler.shop.svc.:9090", "scaler.shop.svc.:9090"),
            ("dns:scaler:9090", "scaler:9090"),
            ("dns:9090", "dns:9090"),
            ("passthrough:///127.0.0.1:80", "127.0.0.1:80"),
            ("scaler", "scaler:443"),
            ("[::1]:9090", "[::1]:9090"),
            ("[::1]", "[::1]:443"),
        ] {
            assert_eq!(Address::parse(text).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn what_is_not_a_host_and_a_port_is_refused() {
        for text in [
            "http://scaler:9090",
            "unix:///scaler.sock",
            "dns://resolver/scaler:9090",
            "user:password@scaler:9090",
            "scaler:9090/path",
            "scaler:0",
            "scaler:65536",
            ":9090",
            "dns:///",
        ] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
    }
}
