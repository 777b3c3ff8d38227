//! Finds the value in a reply of any format. No error quotes the reply, which may hold secrets.

use super::{exposition::Selector, xml};
use crate::{
    kinds::{
        document::{Fault, Scalar, Search, json, yaml},
        resource::quantity,
    },
    prelude::*,
};

const MAX_LOCATION_BYTES: usize = 1024;

choices! {
    pub(super) enum Format {
        Json = "json",
        Yaml = "yaml",
        Xml = "xml",
        Prometheus = "prometheus",
    }
}

pub(super) struct Location {
    text: String,
    syntax: Syntax,
}

enum Syntax {
    Json,
    Yaml,
    Xml,
    Prometheus(Selector),
}

impl Location {
    pub fn new(format: Format, text: &str) -> Result<Self, ConfigError> {
        let syntax = match format {
            _ if text.len() > MAX_LOCATION_BYTES => {
                Err(format!("must be at most {MAX_LOCATION_BYTES} bytes").into())
            }
            Format::Json => json::check(text).map(|()| Syntax::Json),
            Format::Yaml => Ok(Syntax::Yaml),
            Format::Xml => Ok(Syntax::Xml),
            Format::Prometheus => Selector::parse(text).map(Syntax::Prometheus),
        };
        let syntax = syntax.map_err(|why| {
            ConfigError::new(format!("`valueLocation` is {}, but {why}", quoted(text)))
        })?;
        let text = text.into();
        Ok(Self { text, syntax })
    }

    fn find(&self, body: &[u8]) -> Result<f64, Fault> {
        let body = String::from_utf8_lossy(body);
        let body = body.trim_start_matches('\u{feff}');
        let found = match &self.syntax {
            Syntax::Json => json::find(body, &self.text),
            Syntax::Yaml => yaml::find(body, &self.text),
            Syntax::Xml => xml::find(body, &self.text).map(Scalar::Text),
            Syntax::Prometheus(selector) => selector.find(body).map(Scalar::Number),
        };
        let value = match found? {
            Scalar::Number(number) => number,
            Scalar::Text(text) => quantity(text.trim()).ok_or(Fault::NotANumber("other text"))?,
        };
        if value.is_finite() {
            Ok(value)
        } else {
            Err(Fault::NotANumber("NaN or infinite"))
        }
    }
}

impl Search for Location {
    fn value_in(&self, body: &[u8]) -> Result<f64, ReadError> {
        self.find(body).map_err(|fault| {
            let why = match fault {
                Fault::Missing => "is not in the reply".to_owned(),
                Fault::NotANumber(what) => {
                    format!("is {what} in the reply, but must be a number or a quantity")
                }
                Fault::Unreadable(why) => format!("cannot be looked up: the reply {why}"),
            };
            ReadError::reply(format!("`valueLocation` {} {why}", quoted(&self.text)))
        })
    }
}
