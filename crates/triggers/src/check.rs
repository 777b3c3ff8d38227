//! What can be said of a trigger from its metadata alone.

use std::collections::BTreeMap;

use shoal_backend::{
    ConfigError,
    params::{Reader, spelling},
    quoted,
};

use crate::{kind::Kind, kinds::KINDS};

/// Fails if no credentials could make the trigger work.
pub fn validate(
    kind: &str,
    metadata: &BTreeMap<String, String>,
    metric_type: Option<&str>,
    has_auth_ref: bool,
    for_formula: bool,
) -> Result<(), ConfigError> {
    match inspect(kind, metadata, metric_type, has_auth_ref, for_formula) {
        (errors, _) if errors.is_empty() => Ok(()),
        (errors, warnings) => Err(ConfigError::new([errors, warnings].concat().join("; "))),
    }
}

/// All that is wrong with a trigger, as the errors and the warnings.
pub fn inspect(
    kind: &str,
    metadata: &BTreeMap<String, String>,
    metric_type: Option<&str>,
    has_auth_ref: bool,
    for_formula: bool,
) -> (Vec<String>, Vec<String>) {
    let Some(kind) = find(kind) else {
        return (vec![unsupported(kind).to_string()], Vec::new());
    };
    let nothing = BTreeMap::new();
    let auth = (!has_auth_ref).then_some(&nothing);
    let mut reader = Reader::new(metadata, metric_type, auth, None).for_formula(for_formula);
    (kind.parse)(&mut reader);
    review(kind, reader)
}

/// The metadata keys that do nothing, and that [`inspect`] does not warn of.
pub fn unused_keys<'a>(kind: &str, metadata: &'a BTreeMap<String, String>) -> Vec<&'a str> {
    let kind = find(kind).filter(|kind| !kind.open_ended);
    kind.map_or_else(Vec::new, |it| {
        spelling::harmless(metadata, &(it.declared)())
    })
}

/// The container variables that a trigger needs in [`Credentials::env`](shoal_backend::Credentials::env).
pub fn env_names<'a>(kind: &str, metadata: &'a BTreeMap<String, String>) -> Vec<&'a str> {
    let Some(kind) = find(kind) else {
        return Vec::new();
    };
    let is_read = |key: &str| {
        let is_declared = || {
            (kind.declared)()
                .iter()
                .any(|one| one.key.reads_metadata(key))
        };
        if key.ends_with("FromEnv") {
            kind.open_ended || is_declared()
        } else {
            key.ends_with("FromEnvFile") && is_declared()
        }
    };
    let mut names: Vec<_> = metadata
        .iter()
        .filter(|(key, _)| is_read(key))
        .map(|(_, name)| name.trim())
        .filter(|name| !name.is_empty())
        .collect();
    names.sort_unstable();
    names.dedup();
    names
}

/// KEDA's Go type for a trigger type, such as `prometheusScaler`: a label of its metrics.
pub fn keda_name(kind: &str) -> Option<&'static str> {
    find(kind).map(|kind| kind.about.keda_name)
}

pub(crate) fn find(name: &str) -> Option<&'static Kind> {
    KINDS.iter().find(|kind| kind.about.name == name.trim())
}

pub(crate) fn unsupported(name: &str) -> ConfigError {
    let hint = spelling::nearest(name, KINDS.iter().map(|kind| kind.about.name))
        .map(|likely| format!(" (did you mean `{likely}`?)"))
        .unwrap_or_default();
    ConfigError::new(format!(
        "trigger type {} is not supported{hint}; the `external` trigger can read any backend \
         through a gRPC scaler",
        quoted(name)
    ))
}

/// Adds the checks that concern no single parameter, and returns the errors and the warnings.
pub(crate) fn review(kind: &Kind, mut reader: Reader) -> (Vec<String>, Vec<String>) {
    match reader.metric_type() {
        None | Some("AverageValue" | "Value") => {}
        Some(_) if kind.resource => {}
        Some(other) => reader.error(format!(
            "`metricType` is {}, but must be AverageValue or Value",
            quoted(other)
        )),
    }
    if !kind.open_ended {
        for warning in spelling::strays(reader.metadata(), &(kind.declared)()) {
            reader.warn(warning);
        }
    }
    reader.finish()
}
