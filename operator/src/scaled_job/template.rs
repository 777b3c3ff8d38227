//! The Job that a ScaledJob starts.

use k8s_openapi::api::batch::v1::Job;
use kube::api::{ApiResource, DynamicObject};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use shoal_api::{ScaledJob, labels};
use shoal_cluster::ParseError;

use crate::fleet::{Record, Snapshot};

/// Without a name. Its spec stays JSON, so that fields of newer Kubernetes versions pass through.
pub fn template(
    record: &Record<ScaledJob>,
    snapshot: &Snapshot,
) -> Result<DynamicObject, ParseError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        job_target_ref: Map<String, Value>,
    }
    let (key, manifest) = (record.key(), &snapshot.manifest);
    // The typed spec has been parsed before, so whatever is indexed here is an object or missing.
    let mut spec = Value::Object(manifest.spec::<Spec>()?.job_target_ref);
    let pod = &mut spec["template"];
    pod["metadata"]["labels"][labels::SCALED_JOB_NAME] = key.name().into();
    pod["metadata"]["labels"][labels::SLOT] = key.slot().to_string().into();
    let restart_policy = &mut pod["spec"]["restartPolicy"];
    if restart_policy.as_str().is_none_or(str::is_empty) {
        *restart_policy = "OnFailure".into();
    }

    let mut job =
        DynamicObject::new("", &ApiResource::erase::<Job>(&())).data(json!({"spec": spec}));
    let metadata = &mut job.metadata;
    let labels =
        metadata
            .labels
            .insert(manifest.labels_for(key.name(), key, labels::JOB_EXCLUDED_LABELS));
    labels.insert(labels::SCALED_JOB_NAME.into(), key.name().into());
    let annotations = metadata.annotations.insert(manifest.annotations());
    annotations.insert(
        labels::SCALED_JOB_GENERATION.into(),
        manifest.generation.to_string(),
    );
    metadata.owner_references = Some(vec![record.owner_reference()]);
    Ok(job)
}
