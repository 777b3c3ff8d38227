//! A gRPC server's address, in the spellings that gRPC's own clients take.

use super::address::Address;
use crate::params::{Invalid, Value};

pub struct GrpcAddress(pub Address<443>);

impl Value for GrpcAddress {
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
        let address = Address::parse(&target.to_ascii_lowercase());
        (address.map(Self)).map_err(|_| "must be written as host:port or dns:///host:port".into())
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
            assert_eq!(GrpcAddress::parse(text).unwrap().0.to_string(), expected);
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
            assert!(GrpcAddress::parse(text).is_err(), "{text}");
        }
    }
}
