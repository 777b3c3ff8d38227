//! The way in: builds a trigger, or checks one, by its type's entry in the registry.

use std::collections::BTreeMap;

use crate::{
    Backends, ConfigError, Credentials, Source,
    error::quoted,
    guard::Guard,
    kind::{Context, Kind},
    params::{Reader, spelling},
    triggers::KINDS,
};

/// One entry of a ScaledObject's or ScaledJob's `triggers`.
#[derive(Clone, Copy)]
pub struct Trigger<'a> {
    pub kind: &'a str,
    pub metadata: &'a BTreeMap<String, String>,
    pub metric_type: Option<&'a str>,
    pub credentials: &'a Credentials,
    pub namespace: &'a str,
    /// The ScaledObject's or ScaledJob's name.
    pub owner: &'a str,
}

pub struct Built {
    pub source: Source,
    /// What the trigger's author should change, although it works.
    pub warnings: Vec<String>,
}

/// Builds a trigger. This calls no backend, so it succeeds while the backend is down.
pub fn build(trigger: &Trigger, backends: &Backends) -> Result<Built, ConfigError> {
    build_as(trigger, backends, false)
}

/// Like [`build`], for an object with a `scalingModifiers` formula. Its triggers need no target,
/// and the one that their metrics then carry means nothing.
pub fn build_for_formula(trigger: &Trigger, backends: &Backends) -> Result<Built, ConfigError> {
    build_as(trigger, backends, true)
}

fn build_as(
    trigger: &Trigger,
    backends: &Backends,
    for_formula: bool,
) -> Result<Built, ConfigError> {
    let kind = find(trigger.kind).ok_or_else(|| unsupported(trigger.kind))?;
    let auth = trigger.credentials.auth_parameters();
    let env = &trigger.credentials.env;
    let mut reader = Reader::new(
        trigger.metadata,
        trigger.metric_type,
        Some(&auth),
        Some(env),
    )
    .for_formula(for_formula);
    let parsed = (kind.parse)(&mut reader);
    let (routes, lacks_tls) = (reader.take_routes(), reader.lacks_tls());
    let (errors, warnings) = review(kind, reader);
    let Some(parsed) = parsed.filter(|_| errors.is_empty()) else {
        // A misspelt key is often why another is missing.
        let message = [errors, warnings].concat().join("; ");
        return Err(match lacks_tls {
            true => ConfigError::refusal(message),
            false => ConfigError::new(message),
        });
    };

    let backends = &(trigger.credentials).confine(backends, trigger.metadata, &routes);
    let timeout = backends.settings().timeout;
    let mut context = Context {
        kind: kind.about.name,
        trigger,
        backends,
        timeout,
        warnings,
        uses_pod_identity: false,
    };
    let source = match parsed(&mut context)? {
        Source::External(scaler) => Source::external(Guard {
            scaler,
            timeout: context.timeout,
        }),
        resource @ Source::Resource(_) => resource,
    };
    if let Some(identity) = &trigger.credentials.pod_identity
        && !context.uses_pod_identity
        && !matches!(&*identity.provider, "" | "none")
    {
        context.warn(format!(
            "pod identity `{}` has no effect on this trigger",
            identity.provider
        ));
    }
    Ok(Built {
        source,
        warnings: context.warnings,
    })
}

/// All that is wrong with a trigger, as far as its metadata alone can tell.
pub fn check(
    kind: &str,
    metadata: &BTreeMap<String, String>,
    metric_type: Option<&str>,
    has_auth_ref: bool,
    for_formula: bool,
) -> Vec<String> {
    let (errors, warnings) = inspect(kind, metadata, metric_type, has_auth_ref, for_formula);
    [errors, warnings].concat()
}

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

/// The same as [`check`], as the errors and the warnings.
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

/// The metadata keys that do nothing, and that [`check`] does not warn of.
pub fn unused_keys<'a>(kind: &str, metadata: &'a BTreeMap<String, String>) -> Vec<&'a str> {
    let kind = find(kind).filter(|kind| !kind.open_ended);
    kind.map_or_else(Vec::new, |it| {
        spelling::harmless(metadata, &(it.declared)())
    })
}

/// The container variables that a trigger needs in [`Credentials::env`].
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

fn find(name: &str) -> Option<&'static Kind> {
    KINDS.iter().find(|kind| kind.about.name == name.trim())
}

fn unsupported(name: &str) -> ConfigError {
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
fn review(kind: &Kind, mut reader: Reader) -> (Vec<String>, Vec<String>) {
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
