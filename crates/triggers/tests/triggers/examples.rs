//! Example manifests, applied to a real API server.

use std::{collections::BTreeMap, fs};

use anyhow::Result;
use serde::Deserialize;

use crate::{cluster, kubernetes_workload::wait_for, spec::Spec};

/// No operator runs here, so the addresses in the manifests are never called.
#[tokio::test]
async fn the_examples_are_accepted_and_their_triggers_get_no_warning() -> Result<()> {
    for (example, kinds) in [
        ("gcp-pubsub", &["gcp-pubsub"][..]),
        ("kafka", &["apache-kafka", "kafka"]),
        ("kubernetes-resource", &["kubernetes-resource"]),
        ("metrics-api", &["metrics-api"]),
    ] {
        let path = format!(
            "{}/../../examples/{example}.yaml",
            env!("CARGO_MANIFEST_DIR")
        );
        let namespace = cluster::namespace(example).await;
        namespace.apply_yaml(&fs::read_to_string(path)?).await?;

        let objects = namespace.scaled_objects().list(&Default::default()).await?;
        assert_eq!(objects.items.len(), kinds.len());
        for (object, &kind) in objects.iter().zip(kinds) {
            let trigger = &object.data["spec"]["triggers"][0];
            assert_eq!(trigger["type"], kind);
            let metadata = BTreeMap::<String, String>::deserialize(&trigger["metadata"])?;
            let has_auth_ref = trigger.get("authenticationRef").is_some();
            let remarks = shoal_triggers::inspect(kind, &metadata, None, has_auth_ref, false);
            assert_eq!(remarks, Default::default(), "{kind}");

            if kind == "kubernetes-resource" {
                let bare = Spec::new(kind).namespace(kind);
                let spec = (metadata.iter()).fold(bare, |spec, (key, text)| spec.with(key, text));
                wait_for(&*spec.scaler_on(&cluster::backends().await), 30.0, true).await?;
            }
        }
    }
    Ok(())
}
