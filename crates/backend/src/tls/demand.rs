//! Whether a trigger asks for TLS, by any type's name for that and in any place.
//!
//! Types differ in both, and a key that is merely in the wrong one must not leave a password in the clear.

use std::collections::BTreeMap;

use crate::{Secret, choices, params::Value};

choices! {
    pub enum Switch {
        Enable = "enable",
        Disable = "disable",
    }
}

const SWITCHES: [&str; 3] = ["tls", "enableTLS", "useHttps"];
/// `unsafeSsl` is not among these: it only asks for less.
const CERTIFICATES: [&str; 10] = [
    "ca",
    "caCert",
    "cert",
    "Cert",
    "clientCert",
    "tlsClientCert",
    "key",
    "clientKey",
    "tlsClientKey",
    "tlsServerName",
];

/// With the name of the parameter that says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    Switch(&'static str),
    /// No switch is set, but something that only TLS has a use for.
    Certificate(&'static str),
}

impl Demand {
    /// The metadata's switches come first, so that one trigger can do without the TLS of a shared
    /// TriggerAuthentication. `auth` is `None` when out of sight, and may then hold a switch.
    pub fn of(
        metadata: &BTreeMap<String, String>,
        auth: Option<&BTreeMap<String, Secret>>,
    ) -> Option<Self> {
        let in_metadata = |name: &str| metadata.get(name).map(|text| text.trim());
        let in_auth = |name: &str| auth?.get(name).map(|text| text.expose().trim());
        for texts in [SWITCHES.map(in_metadata), SWITCHES.map(in_auth)] {
            let positions = texts.map(|text| text.and_then(is_on));
            if let Some(index) = positions.iter().position(|&it| it == Some(true)) {
                return Some(Self::Switch(SWITCHES[index]));
            }
            if positions.contains(&Some(false)) {
                return None;
            }
        }
        auth?;
        // Another type would send PostgreSQL's password in the clear.
        if in_auth("sslmode").is_some_and(|mode| mode == "require" || mode.starts_with("verify")) {
            return Some(Self::Certificate("sslmode"));
        }
        let is_set = |name: &&str| {
            let mut texts = in_auth(name).into_iter().chain(in_metadata(name));
            texts.any(|text| !text.is_empty())
        };
        CERTIFICATES.into_iter().find(is_set).map(Self::Certificate)
    }

    /// Why a trigger is refused. `cure` says how its type gets TLS: "set `useHttps` to true".
    pub fn unmet(self, cure: &str) -> String {
        let (name, otherwise) = match self {
            Self::Switch(name) => (name, format!("turn `{name}` off")),
            Self::Certificate(name) => (name, "add `tls: disable` to the metadata".into()),
        };
        format!(
            "`{name}` asks for TLS, but the connection would have none: {cure}, or {otherwise} to do without"
        )
    }
}

/// Whether this is the `tls: disable` that every type takes in its metadata.
pub fn is_opt_out(key: &str, text: &str) -> bool {
    key == "tls" && is_switched_off(key, text)
}

pub fn is_switched_off(key: &str, text: &str) -> bool {
    SWITCHES.contains(&key) && is_on(text.trim()) == Some(false)
}

fn is_on(text: &str) -> Option<bool> {
    let switch = Switch::parse(text).map(|switch| switch == Switch::Enable);
    switch.or_else(|_| bool::parse(text)).ok()
}

#[cfg(test)]
mod tests {
    use super::{
        Demand::{Certificate, Switch},
        *,
    };

    fn pairs<T: for<'a> From<&'a str>>(text: &str) -> BTreeMap<String, T> {
        let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
        pairs.map(|(key, text)| (key.into(), text.into())).collect()
    }

    #[test]
    fn a_switch_outranks_a_certificate_and_the_metadata_outranks_the_authentication() {
        for (metadata, auth, demand) in [
            ("unsafeSsl=true", Some("ca= password=x"), None),
            ("", Some("ca=x"), Some(Certificate("ca"))),
            ("caCert=x", Some(""), Some(Certificate("caCert"))),
            ("caCert=x", None, None),
            (
                "",
                Some("sslmode=verify-full"),
                Some(Certificate("sslmode")),
            ),
            ("", Some("ca=x tls=disable"), None),
            ("enableTLS=false", Some("ca=x"), None),
            ("tls=disable", Some("tls=enable"), None),
            ("tls=true", Some("tls=disable"), Some(Switch("tls"))),
            ("tls=disable useHttps=1", None, Some(Switch("useHttps"))),
        ] {
            let found = Demand::of(&pairs(metadata), auth.map(pairs).as_ref());
            assert_eq!(found, demand, "{metadata} with {auth:?}");
        }
    }
}
