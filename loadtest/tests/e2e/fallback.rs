//! Fallback, formulas and cached metrics: what the HPA is told instead of a plain reading.

use anyhow::{Result, ensure};
use http::StatusCode;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::scene::{Scene, assert_says, play, until, with};

const DOWN: StatusCode = StatusCode::SERVICE_UNAVAILABLE;

fn fallback(behavior: &str, replicas: i32) -> Value {
    json!({"fallback": {"failureThreshold": 2, "replicas": replicas, "behavior": behavior}})
}

fn named(scene: &Scene, name: &str, value: f64) -> Value {
    with(scene.trigger(name, value), json!({"name": name}))
}

#[tokio::test]
async fn each_behaviour_steers_to_its_count_and_one_success_ends_it() -> Result<()> {
    play("behaviours", async |scene| {
        // From three replicas.
        let cases = [
            ("static", "static", 5, 5),
            ("current", "currentReplicas", 5, 3),
            ("higher-yes", "currentReplicasIfHigher", 2, 3),
            ("higher-no", "currentReplicasIfHigher", 4, 4),
            ("lower-yes", "currentReplicasIfLower", 4, 3),
            ("lower-no", "currentReplicasIfLower", 2, 2),
        ];
        for (name, behavior, replicas, _) in cases {
            scene
                .workload(name, 3, 30.0, fallback(behavior, replicas))
                .await?;
            scene.backend.fail(name, DOWN);
        }
        for (name, .., expected) in cases {
            scene
                .wait_for_reason(name, "Fallback", "FallbackExists")
                .await?;
            scene
                .wait_for_metric(name, "s0-prometheus", f64::from(expected) * 10.0)
                .await?;
            scene.wait_for_replicas(name, expected).await?;
            let health = json!({"numberOfFailures": 3, "status": "Failing"});
            assert_eq!(scene.status(name).await?["health"]["s0-prometheus"], health);
        }
        scene.backend.set("static", 10.0);
        scene
            .wait_for_event("static", "ScaledObjectFallbackDeactivated")
            .await?;
        assert_eq!(
            scene.status("static").await?["health"]["s0-prometheus"]["status"],
            "Happy"
        );
        scene.wait_for_replicas("static", 1).await
    })
    .await
}

#[tokio::test]
async fn fallback_wakes_a_workload_whose_scaler_never_worked_but_not_to_no_replicas() -> Result<()>
{
    play("never-up", async |scene| {
        // This speaks no gRPC, so not even the names of the metrics can be had.
        let address = scene.backend.url().replace("http://", "");
        let triggers =
            json!({"triggers": [{"type": "external", "metadata": {"scalerAddress": address}}]});
        scene
            .workload("unbuilt", 0, 0.0, with(fallback("static", 3), triggers))
            .await?;
        scene
            .workload("none", 0, 0.0, fallback("static", 0))
            .await?;
        scene.backend.fail("none", DOWN);

        scene.wait_for_replicas("unbuilt", 3).await?;
        scene.wait_for_condition("none", "Fallback", "True").await?;
        scene.stays_at("none", 0).await
    })
    .await
}

#[tokio::test]
async fn a_cached_metric_costs_no_read_and_does_not_reset_fallback() -> Result<()> {
    play("cached", async |scene| {
        let cached = |name| json!({"triggers": [with(scene.trigger(name, 20.0), json!({"useCachedMetrics": true}))]});
        scene.workload("slow", 2, 20.0, with(cached("slow"), json!({"pollingInterval": 2_000_000_000}))).await?;
        scene.workload("failing", 2, 20.0, with(cached("failing"), fallback("static", 4))).await?;
        scene.wait_for_metric("slow", "s0-prometheus", 20.0).await?;
        scene.backend.set("slow", 90.0);

        scene.backend.fail("failing", DOWN);
        scene.wait_for_replicas("failing", 4).await?;
        for _ in 0..6 {
            assert_eq!(scene.metric("failing", "s0-prometheus").await?, 40.0);
            scene.polls("failing", 1).await?;
        }
        assert_eq!((scene.metric("slow", "s0-prometheus").await?, scene.backend.count("slow")), (20.0, 1));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_metric_of_type_value_falls_back_by_the_ready_pods() -> Result<()> {
    play("value", async |scene| {
        let trigger = with(scene.trigger("web", 10.0), json!({"metricType": "Value"}));
        scene
            .workload(
                "web",
                2,
                10.0,
                with(fallback("static", 3), json!({"triggers": [trigger]})),
            )
            .await?;
        scene
            .wait_for_hpa(
                "keda-hpa-web",
                "/spec/metrics/0/external/target",
                json!({"type": "Value", "value": "10"}),
            )
            .await?;
        scene.backend.fail("web", DOWN);
        scene.wait_for_condition("web", "Fallback", "True").await?;
        assert_says(
            &format!(
                "{:#}",
                scene.metric("web", "s0-prometheus").await.unwrap_err()
            ),
            &["ready pod"],
        );

        let pods = until("two pods", async || {
            let pods = scene.api::<Pod>().list(&Default::default()).await?.items;
            ensure!(pods.len() == 2, "{} pods", pods.len());
            Ok(pods)
        });
        for pod in pods.await? {
            scene.start_pod(&pod.name_any(), "Ready").await?;
        }
        scene.wait_for_metric("web", "s0-prometheus", 15.0).await?;
        scene.wait_for_replicas("web", 3).await
    })
    .await
}

#[tokio::test]
async fn a_formula_replaces_the_external_metrics_and_decides_activation() -> Result<()> {
    play("formula", async |scene| {
        let cpu = json!({"type": "cpu", "metricType": "Utilization", "metadata": {"value": "50", "containerName": "app"}});
        let modifiers = json!({"formula": "a > 100 ? [1][a] + 1 : (a + b) / 2", "target": "2.5", "activationTarget": "3"});
        let spec = json!({
            "advanced": {"scalingModifiers": modifiers},
            "triggers": [named(scene, "a", 2.0), named(scene, "b", 4.0), cpu],
        });
        scene.workload("a", 0, 2.0, with(spec, fallback("static", 6))).await?;
        scene.wait_for_metric("a", "composite-metric", 3.0).await?;
        scene.stays_at("a", 0).await?;
        let metrics = scene.hpa("keda-hpa-a").await?["spec"]["metrics"].take();
        assert_eq!(metrics[0]["containerResource"]["container"], "app");
        assert_eq!(metrics[1]["external"]["metric"]["name"], "composite-metric");
        assert_eq!(metrics[1]["external"]["target"]["averageValue"], "2500m");
        assert_eq!(metrics.as_array().map(Vec::len), Some(2));

        scene.backend.set("b", 13.0);
        scene.wait_for_replicas("a", 3).await?;
        scene.backend.set("a", 101.0);
        assert_says(&scene.wait_for_condition("a", "Ready", "False").await?.message, &["scalingModifiers.formula"]);
        assert_says(&format!("{:#}", scene.metric("a", "composite-metric").await.unwrap_err()), &["formula"]);
        assert_eq!(scene.replicas("a").await?, 3);

        // A fractional target does not switch fallback off.
        scene.backend.fail("a", DOWN);
        scene.wait_for_replicas("a", 6).await
    })
    .await
}

#[tokio::test]
async fn under_the_behaviour_scaling_modifiers_a_failing_trigger_is_nil() -> Result<()> {
    play("nil", async |scene| {
        let spec = json!({
            "advanced": {"scalingModifiers": {"formula": "a ?? b", "target": "1"}},
            "triggers": [named(scene, "a", 1.0), named(scene, "b", 2.0)],
        });
        scene
            .workload("web", 1, 0.0, with(spec, fallback("scalingModifiers", 4)))
            .await?;
        scene
            .wait_for_metric("web", "composite-metric", 1.0)
            .await?;
        for (failing, replicas) in [("a", 2), ("b", 4)] {
            scene.backend.fail(failing, DOWN);
            scene.wait_for_replicas("web", replicas).await?;
        }
        Ok(())
    })
    .await
}
