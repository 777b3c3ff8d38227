//! Azure's connection strings.

use std::collections::BTreeMap;

use aws_lc_rs::hmac;
use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    Secret,
    params::{Invalid, Value},
};

/// By each setting's name in lower case.
pub struct Connection(BTreeMap<String, Secret>);

impl Value for Connection {
    const SENSITIVE: bool = true;

    fn format() -> String {
        "connection string".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        let settings = text
            .split(';')
            .filter(|part| !part.trim().is_empty())
            .map(|part| {
                let (name, value) = part.split_once('=')?;
                Some((name.trim().to_ascii_lowercase(), value.trim().into()))
            });
        settings
            .collect::<Option<_>>()
            .map(Self)
            .ok_or("must be written as Name=value;Name=value".into())
    }
}

impl Connection {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(&name.to_ascii_lowercase())
            .map(Secret::expose)
            .filter(|text| !text.is_empty())
    }
}

pub(super) fn signature(key: &[u8], text: &str) -> String {
    BASE64_STANDARD.encode(hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, key),
        text.as_bytes(),
    ))
}
