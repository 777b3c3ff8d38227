//! From what someone typed to the ScaledObject or ScaledJob that they mean.

use anyhow::{Context, Result, bail};
use kube::{
    ResourceExt,
    api::{DynamicObject, ListParams},
};

use crate::{connection::Connection, kinds::Kind};

pub async fn named(connection: &Connection, typed: &str) -> Result<(Kind, DynamicObject)> {
    let namespace = &connection.namespace;
    let (prefix, name) = typed.split_once('/').unwrap_or(("", typed));
    let is_part = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
    if name.is_empty() || !name.chars().chain(namespace.chars()).all(is_part) {
        bail!("{typed:?} in {namespace:?} is not a name that Kubernetes allows");
    }
    let prefix = singular(prefix);
    let kinds: &[Kind] = match prefix.as_str() {
        "" => &[Kind::ScaledObject, Kind::ScaledJob],
        "scaledobject" => &[Kind::ScaledObject],
        "scaledjob" => &[Kind::ScaledJob],
        _ => &[],
    };
    let (mut found, mut refusal) = (Vec::new(), None);
    for &kind in kinds {
        let api = connection.api(kind, Some(namespace));
        match connection.call(api.get_opt(name)).await {
            Ok(object) => found.extend(object.map(|object| (kind, object))),
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    if found.is_empty() {
        refusal.map_or(Ok(()), Err)?;
    }
    if found.is_empty() && kinds.len() != 1 {
        let api = connection.api(Kind::ScaledObject, Some(namespace));
        let all = connection.call(api.list(&ListParams::default())).await?;
        let scales_it = |object: &DynamicObject| {
            target(object).is_some_and(|(kind, target)| {
                target == name && (prefix.is_empty() || singular(kind) == prefix)
            })
        };
        found.extend(
            all.into_iter()
                .filter(scales_it)
                .map(|it| (Kind::ScaledObject, it)),
        );
    }
    if let [_, _, ..] = &found[..] {
        let choice = |(kind, it): &(Kind, DynamicObject)| format!("{kind:?}/{}", it.name_any());
        let choices: Vec<_> = found.iter().map(choice).collect();
        bail!(
            "{typed} could be any of these: {}",
            choices.join(", ").to_lowercase()
        );
    }
    found.pop().with_context(|| {
        format!("no ScaledObject or ScaledJob in the namespace {namespace} is or scales {typed}")
    })
}

/// The kind and name of a ScaledObject's workload.
pub fn target(object: &DynamicObject) -> Option<(&str, &str)> {
    let target = &object.data["spec"]["scaleTargetRef"];
    let kind = target["kind"].as_str().filter(|kind| !kind.is_empty());
    Some((kind.unwrap_or("Deployment"), target["name"].as_str()?))
}

/// One spelling of a kind, for the many that kubectl takes.
fn singular(kind: &str) -> String {
    let kind = kind.split('.').next().unwrap_or_default().to_lowercase();
    match kind.as_str() {
        "so" => "scaledobject",
        "sj" => "scaledjob",
        "deploy" => "deployment",
        "sts" => "statefulset",
        "rs" => "replicaset",
        other => other.strip_suffix('s').unwrap_or(other),
    }
    .into()
}
