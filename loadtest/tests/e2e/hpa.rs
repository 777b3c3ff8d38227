//! The HPA that a ScaledObject owns.

use anyhow::Result;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::api::Patch;
use serde_json::{Value, json};

use crate::scene::{assert_says, play};

fn named(name: &str) -> Value {
    json!({"advanced": {"horizontalPodAutoscalerConfig": {"name": name}}})
}

#[tokio::test]
async fn the_hpa_follows_its_object_and_is_put_right_when_others_change_it() -> Result<()> {
    play("hpa", async |scene| {
        let behavior = json!({"scaleDown": {"stabilizationWindowSeconds": 77}});
        let spec = json!({"maxReplicaCount": 9, "advanced": {"horizontalPodAutoscalerConfig": {"behavior": behavior}}});
        scene.workload("web", 1, 5.0, spec).await?;
        let annotations = json!({"note": "hello", "scaledobject.keda.sh/hpa-excluded-labels": "other, private"});
        scene.edit("web", json!({"metadata": {"labels": {"team": "blue", "private": "x"}, "annotations": annotations}})).await?;
        let hpa = scene.wait_for_hpa("keda-hpa-web", "/metadata/labels/team", json!("blue")).await?;
        let (labels, spec) = (&hpa["metadata"]["labels"], &hpa["spec"]);
        assert_eq!(labels["app.kubernetes.io/managed-by"], "keda-operator");
        assert_eq!((&labels["app.kubernetes.io/part-of"], &labels["private"]), (&json!("web"), &json!(null)));
        assert_eq!(hpa["metadata"]["annotations"]["note"], "hello");
        assert_eq!(hpa["metadata"]["ownerReferences"][0]["controller"], true);
        assert_eq!((&spec["minReplicas"], &spec["maxReplicas"]), (&json!(1), &json!(9)));
        assert_eq!(spec["behavior"]["scaleDown"]["stabilizationWindowSeconds"], 77);
        let external = json!({
            "metric": {"name": "s0-prometheus", "selector": {"matchLabels": {"scaledobject.keda.sh/name": "web"}}},
            "target": {"type": "AverageValue", "averageValue": "10"},
        });
        assert_eq!(spec["metrics"][0]["external"], external);

        scene.edit("web", json!({"metadata": {"labels": {"team": null}}})).await?;
        scene.wait_for_hpa("keda-hpa-web", "/metadata/labels/team", json!(null)).await?;

        let hpas = scene.api::<HorizontalPodAutoscaler>();
        let meddling = [
            (json!({"spec": {"maxReplicas": 50}}), "/spec/maxReplicas"),
            (json!({"metadata": {"labels": {"shoal.dev/slot": null}}}), "/metadata/labels/shoal.dev~1slot"),
            (json!({"metadata": {"ownerReferences": null}}), "/metadata/ownerReferences"),
        ];
        for (patch, path) in meddling {
            hpas.patch("keda-hpa-web", &Default::default(), &Patch::Merge(patch)).await?;
            scene.wait_for_hpa("keda-hpa-web", path, hpa.pointer(path).cloned().unwrap_or_default()).await?;
        }
        hpas.delete("keda-hpa-web", &Default::default()).await?;
        scene.wait_for_hpa("keda-hpa-web", "/spec/maxReplicas", json!(9)).await?;

        // A label that another tool adds is not fought over.
        let foreign = Patch::Merge(json!({"metadata": {"labels": {"cost-centre": "7"}}}));
        hpas.patch("keda-hpa-web", &Default::default(), &foreign).await?;
        scene.polls("web", 3).await?;
        assert_eq!(scene.hpa("keda-hpa-web").await?["metadata"]["labels"]["cost-centre"], "7");

        scene.edit("web", json!({"spec": named("renamed")})).await?;
        scene.wait_for_status("web", "/hpaName", json!("renamed")).await?;
        assert_eq!(scene.hpa_names().await?, ["renamed"]);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_edit_costs_no_read_of_the_hpa_and_loses_no_finalizer() -> Result<()> {
    play("updates", async |scene| {
        let set_maximum = async |count: i32| {
            scene
                .edit("web", json!({"spec": {"maxReplicaCount": count}}))
                .await?;
            scene
                .wait_for_hpa("keda-hpa-web", "/spec/maxReplicas", json!(count))
                .await
        };
        let reads = || {
            let requests = scene.requests()?.into_iter();
            anyhow::Ok(
                requests
                    .filter(|it| it.resource == "horizontalpodautoscalers" && !it.is_write())
                    .count(),
            )
        };
        // At zero, the HPA controller soon stops writing to it.
        scene.workload("web", 0, 0.0, json!({})).await?;
        scene
            .wait_for_reason("web", "HPAActive", "ScalingDisabled")
            .await?;
        let before = reads()?;
        set_maximum(7).await?;
        assert_eq!(reads()?, before);

        let finalizers = json!(["example.com/audit"]);
        let patch = Patch::Merge(json!({"metadata": {"finalizers": finalizers}}));
        let hpas = scene.api::<HorizontalPodAutoscaler>();
        hpas.patch("keda-hpa-web", &Default::default(), &patch)
            .await?;
        for count in [8, 9] {
            assert_eq!(
                set_maximum(count).await?["metadata"]["finalizers"],
                finalizers
            );
        }
        let patch = Patch::Merge(json!({"metadata": {"finalizers": null}}));
        hpas.patch("keda-hpa-web", &Default::default(), &patch)
            .await?;
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_existing_hpa_is_taken_over_in_place_unless_another_object_owns_it() -> Result<()> {
    play("transfer", async |scene| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let old = json!({
            "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "old"},
            "spec": {"scaleTargetRef": target, "maxReplicas": 2},
        });
        let uid = scene.apply(old).await?.metadata.uid;
        scene.workload("web", 1, 30.0, named("old")).await?;
        scene.wait_for_replicas("web", 3).await?;
        scene.workload("rival", 1, 0.0, named("old")).await?;
        let refusal = scene.wait_for_condition("rival", "Ready", "False").await?;
        assert_says(&refusal.message, &["belongs to the ScaledObject web"]);

        let metadata = scene.hpa("old").await?["metadata"].take();
        assert_eq!((&metadata["uid"], &metadata["ownerReferences"][0]["name"]), (&json!(uid), &json!("web")));
        assert_eq!(scene.replicas("rival").await?, 1);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_cloned_or_stripped_slot_label_is_corrected() -> Result<()> {
    play("slots", async |scene| {
        scene.workload("web", 2, 20.0, json!({})).await?;
        scene.wait_for_condition("web", "Ready", "True").await?;
        let slot = shoal_sharding::Slot::of(scene.name(), "web").to_string();
        for wrong in [
            json!(null),
            json!("banana"),
            json!(if slot == "5" { "6" } else { "5" }),
        ] {
            scene
                .edit(
                    "web",
                    json!({"metadata": {"labels": {"shoal.dev/slot": wrong}}}),
                )
                .await?;
            scene.stays_at("web", 2).await?;
            let labels = scene
                .scaled_objects()
                .get("web")
                .await?
                .metadata
                .labels
                .unwrap_or_default();
            assert_eq!(labels["shoal.dev/slot"], slot);
        }
        let events = scene.events("web").await?;
        let mut reasons: Vec<_> = events.iter().map(|event| &*event.0).collect();
        reasons.sort_unstable();
        assert_eq!(reasons, ["KEDAScalersStarted", "ScaledObjectReady"]);
        Ok(())
    })
    .await
}
