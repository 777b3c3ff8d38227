//! All that can be said against one object.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::Value;
use shoal_admission::{
    authentication, event_source,
    remarks::{self, Remark},
    scaled::{self, given},
};
use shoal_api::{ScaledJobSpec, ScaledObjectSpec, Trigger, TriggerAuthenticationSpec};
use shoal_scaling::{Invalid, Mode, rules::MAX_TRIGGERS};

use super::schema;
use crate::kinds::Kind;

/// `None` if the object is none of KEDA's, and was not meant to be.
pub fn check(mut object: Value, mode: Mode) -> Option<Vec<Remark>> {
    let (kind, mut faults) = identify(&object)?;
    let mut found = Vec::new();
    if let Some(kind) = kind {
        faults.extend(schema::check(kind, &mut object));
        let metadata = &object["metadata"];
        if metadata["name"].is_null() && metadata["generateName"].is_null() {
            faults.push(Invalid::new("metadata.name", "must be set"));
        }
        match by_rules(kind, &object, mode) {
            Ok(remarks) => found = remarks,
            // Else it is what the schema has found already.
            Err(fault) if faults.is_empty() => faults.push(fault),
            Err(_) => {}
        }
    }
    found.retain(|remark| faults.iter().all(|it| it.field != remark.fault.field));
    Some(faults.into_iter().map(Remark::fatal).chain(found).collect())
}

/// The kind that was meant, and what is wrong with the way it is named.
fn identify(object: &Value) -> Option<(Option<Kind>, Vec<Invalid>)> {
    let text = |field| object[field].as_str().unwrap_or_default();
    let (version, name) = (text("apiVersion"), text("kind"));
    let resources = Kind::ALL.map(|kind| (kind, kind.resource()));
    let likely = schema::nearest(name, resources.iter().map(|(_, it)| it.kind.as_str()));
    let is_kedas = version
        .split(['.', '/'])
        .any(|part| part.eq_ignore_ascii_case("keda"));
    let Some((kind, resource)) = resources.iter().find(|(_, it)| Some(&*it.kind) == likely) else {
        // KEDA's add-ons have groups of their own.
        let is_ours = resources.iter().any(|(_, it)| it.api_version == version);
        let fault = Invalid::new("kind", "is none of KEDA's kinds");
        return is_ours.then(|| (None, vec![fault]));
    };
    let is_add_ons =
        name != resource.kind && version.contains(".keda.sh") && version != resource.api_version;
    if !is_kedas && name != resource.kind || is_add_ons {
        return None;
    }
    let fields = [
        ("apiVersion", version, &resource.api_version),
        ("kind", name, &resource.kind),
    ];
    let wrong = fields
        .into_iter()
        .filter(|(_, given, right)| given != right);
    let faults = wrong.map(|(field, _, right)| Invalid::new(field, format!("must be {right}")));
    Some((Some(*kind), faults.collect()))
}

fn by_rules(kind: Kind, object: &Value, mode: Mode) -> Result<Vec<Remark>, Invalid> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let (faults, remarks) = match kind {
        Kind::ScaledObject => {
            let spec: ScaledObjectSpec = spec(object)?;
            let annotations = object["metadata"]["annotations"].clone();
            let annotations: BTreeMap<_, _> =
                serde_json::from_value(annotations).unwrap_or_default();
            let target = given(spec.scale_target_ref.kind.as_deref());
            let wakes = match target {
                None | Some("Deployment" | "StatefulSet") => scaled::check_can_wake(&spec),
                Some(_) => Ok(()),
            };
            let refusals = [scaled::object(name, &spec), wakes].map(|it| Some(it.err()?.fault));
            let remarks = remarks::on_object(&annotations, &spec, mode);
            (refusals, [remarks, unused_keys(&spec.triggers)].concat())
        }
        Kind::ScaledJob => {
            let spec: ScaledJobSpec = spec(object)?;
            let refusal = scaled::job(&spec).err().map(|it| it.fault);
            let remarks = [remarks::on_job(name, &spec), unused_keys(&spec.triggers)];
            ([refusal, None], remarks.concat())
        }
        Kind::TriggerAuthentication | Kind::ClusterTriggerAuthentication => {
            let spec: TriggerAuthenticationSpec = spec(object)?;
            let unsupported = |store| Invalid::new(format!("spec.{store}"), "is not supported");
            let store = spec.unsupported_store().map(unsupported);
            ([authentication::check(&spec).err(), store], Vec::new())
        }
        Kind::CloudEventSource | Kind::ClusterCloudEventSource => (
            [event_source::check(&spec(object)?).err(), None],
            Vec::new(),
        ),
    };
    Ok(faults
        .into_iter()
        .flatten()
        .map(Remark::fatal)
        .chain(remarks)
        .collect())
}

fn spec<T: DeserializeOwned>(object: &Value) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(&object["spec"]).map_err(|error| {
        let field = format!("spec.{}", error.path());
        Invalid::new(field.trim_end_matches('.'), error.inner())
    })
}

/// The webhook lets these pass in silence, since old manifests are full of them.
fn unused_keys(triggers: &[Trigger]) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for (index, trigger) in triggers.iter().take(MAX_TRIGGERS).enumerate() {
        for key in shoal_scalers::unused_keys(&trigger.kind, &trigger.metadata) {
            let cause = format!("is not a parameter of {}, and is ignored", trigger.kind);
            remarks.push(Remark::advice(
                format!("spec.triggers[{index}].metadata.{key}"),
                cause,
            ));
        }
    }
    remarks
}
