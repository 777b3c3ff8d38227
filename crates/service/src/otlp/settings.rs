//! OpenTelemetry's standard environment variables. Errors quote no value, since any may hold a key.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http,
    Grpc,
}

pub struct Settings {
    pub protocol: Protocol,
    pub url: Url,
    pub headers: HeaderMap,
    pub timeout: Duration,
    pub interval: Duration,
    /// Trusted in place of the system's authorities.
    pub authority: Option<PathBuf>,
    /// The client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub resource: BTreeMap<String, String>,
}

struct Variable {
    name: String,
    value: String,
}

impl Settings {
    pub fn read(env: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let variable = |name: &str| {
            let (name, value) = (name.to_owned(), env(name)?.trim().to_owned());
            (!value.is_empty()).then_some(Variable { name, value })
        };
        let otlp = |suffix: &str| {
            variable(&format!("OTEL_EXPORTER_OTLP_METRICS_{suffix}"))
                .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{suffix}")))
        };
        let path = |suffix| otlp(suffix).map(|variable| PathBuf::from(variable.value));

        // As in KEDA, everything else means protobuf over HTTP.
        let protocol = match otlp("PROTOCOL") {
            Some(protocol) if protocol.value == "grpc" => Protocol::Grpc,
            _ => Protocol::Http,
        };
        let insecure = otlp("INSECURE").is_some_and(|v| v.value.eq_ignore_ascii_case("true"));
        let identity = match (path("CLIENT_CERTIFICATE"), path("CLIENT_KEY")) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => bail!("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and _CLIENT_KEY must both be set"),
        };

        // Shards export the same series, and only the instance keeps them apart.
        let instance = variable("POD_NAME").map(|pod| pod.value);
        let instance = instance.unwrap_or_else(|| format!("{:016x}", fastrand::u64(..)));
        let mut resource = BTreeMap::from([
            ("service.name".into(), "shoal".into()),
            ("service.version".into(), env!("CARGO_PKG_VERSION").into()),
            ("service.instance.id".into(), instance),
        ]);
        if let Some(attributes) = variable("OTEL_RESOURCE_ATTRIBUTES") {
            resource.extend(attributes.pairs()?);
        }
        resource.extend(variable("OTEL_SERVICE_NAME").map(|v| ("service.name".into(), v.value)));

        Ok(Self {
            protocol,
            url: url(otlp("ENDPOINT"), protocol, insecure)?,
            headers: otlp("HEADERS").map_or(Ok(HeaderMap::new()), |v| v.headers())?,
            timeout: millis(otlp("TIMEOUT"), 10_000)?,
            interval: millis(variable("OTEL_METRIC_EXPORT_INTERVAL"), 60_000)?,
            authority: path("CERTIFICATE"),
            identity,
            resource,
        })
    }
}

fn url(endpoint: Option<Variable>, protocol: Protocol, insecure: bool) -> Result<Url> {
    let Variable { name, mut value } = endpoint.unwrap_or_else(|| Variable {
        name: String::new(),
        value: match protocol {
            Protocol::Http => "http://localhost:4318".into(),
            Protocol::Grpc => "http://localhost:4317".into(),
        },
    });
    if !value.contains("://") {
        value.insert_str(0, if insecure { "http://" } else { "https://" });
    }
    let mut url = Url::parse(&value).with_context(|| format!("{name} must be a URL"))?;
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "{name} must start with http:// or https://"
    );
    // The variable for one signal holds the whole URL, and the general one a base.
    if protocol == Protocol::Http && !name.contains("METRICS") {
        url.set_path(&format!("{}/v1/metrics", url.path().trim_end_matches('/')));
    }
    Ok(url)
}

fn millis(variable: Option<Variable>, default: u32) -> Result<Duration> {
    let millis = match variable {
        None => default,
        Some(Variable { name, value }) => match value.parse() {
            Ok(millis @ 1..) => millis,
            _ => bail!("{name} must be a number of milliseconds above zero"),
        },
    };
    Ok(Duration::from_millis(millis.into()))
}

impl Variable {
    /// `key=value,key=value`, with percent-encoded values.
    fn pairs(&self) -> Result<Vec<(String, String)>> {
        let pair = |entry: &str| {
            let (key, value) = entry.split_once('=')?;
            let value = percent_decode_str(value.trim()).decode_utf8().ok()?;
            Some((key.trim().into(), value.into()))
        };
        let entries = self.value.split(',').filter(|e| !e.trim().is_empty());
        let pairs: Option<_> = entries.map(pair).collect();
        pairs.with_context(|| format!("{} must have the form key=value,key=value", self.name))
    }

    fn headers(&self) -> Result<HeaderMap> {
        let header = |(name, value): (String, String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        let headers: Option<_> = self.pairs()?.into_iter().map(header).collect();
        headers.with_context(|| format!("{} must hold valid HTTP headers", self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Names are given without `OTEL_EXPORTER_OTLP_`.
    fn read(variables: &[(&str, &str)]) -> Result<Settings> {
        Settings::read(|name| {
            let name = name.trim_start_matches("OTEL_EXPORTER_OTLP_");
            let found = variables.iter().find(|(other, _)| *other == name);
            found.map(|(_, value)| (*value).into())
        })
    }

    #[test]
    fn only_the_general_endpoint_gains_a_path() {
        let url = |variables| read(variables).unwrap().url.to_string();
        assert_eq!(url(&[]), "http://localhost:4318/v1/metrics");
        assert_eq!(url(&[("ENDPOINT", "http://c/a/")]), "http://c/a/v1/metrics");
        let both = [("ENDPOINT", "http://c"), ("METRICS_ENDPOINT", "http://m/a")];
        assert_eq!(url(&both), "http://m/a");
        assert_eq!(
            url(&[("ENDPOINT", "c:4317"), ("PROTOCOL", "grpc")]),
            "https://c:4317/"
        );
        assert_eq!(
            url(&[("ENDPOINT", "c:4318"), ("INSECURE", "true")]),
            "http://c:4318/v1/metrics"
        );
    }

    #[test]
    fn the_service_name_beats_the_resource_attributes() {
        let settings = read(&[
            ("POD_NAME", "operator-0"),
            ("OTEL_SERVICE_NAME", "keda"),
            ("OTEL_RESOURCE_ATTRIBUTES", "service.name=x, team = a%2Cb"),
        ]);
        let resource = settings.unwrap().resource;
        let values = ["service.name", "service.instance.id", "team"].map(|key| &resource[key]);
        assert_eq!(values, ["keda", "operator-0", "a,b"]);
    }

    #[test]
    fn a_bad_variable_is_named_and_not_quoted() {
        for variable @ (name, _) in [
            ("HEADERS", "hunter2"),
            ("HEADERS", "key=hunter2%0A"),
            ("ENDPOINT", "ftp://user:hunter2@c"),
            ("ENDPOINT", "http://c:hunter2"),
            ("TIMEOUT", "0"),
            ("CLIENT_KEY", "key.pem"),
            ("OTEL_METRIC_EXPORT_INTERVAL", "30s"),
        ] {
            let error = format!("{:#}", read(&[variable]).err().unwrap());
            assert!(
                error.contains(name) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
