//! KEDA's metrics, and each program's own.

use anyhow::{Result, ensure};
use http::StatusCode;
use serde_json::json;

use crate::scene::{play, shared, until, with};

#[tokio::test]
async fn an_object_has_kedas_series_until_it_is_deleted() -> Result<()> {
    play("series", async |scene| {
        let broken = with(scene.trigger("broken", 0.0), json!({"name": "backup"}));
        scene.backend.fail("broken", StatusCode::NOT_FOUND);
        scene
            .workload(
                "web",
                1,
                7.0,
                json!({"triggers": [scene.trigger("web", 7.0), broken]}),
            )
            .await?;
        scene.scaled_job("mail", 0.0, json!({})).await?;
        scene.polls("broken", 3).await?;
        scene.polls("mail", 2).await?;

        let metrics = scene
            .cluster
            .owner("series", "web")
            .await?
            .metrics()
            .await?;
        let of = |name, more: &[(&str, &str)]| {
            metrics.total_where(name, &[&[("namespace", "series")], more].concat())
        };
        let first = [
            ("scaledObject", "web"),
            ("scaler", "prometheusScaler"),
            ("triggerIndex", "0"),
            ("metric", "s0-prometheus"),
            ("type", "scaledobject"),
        ];
        assert_eq!(
            [
                of("keda_scaler_metrics_value", &first)?,
                of("keda_scaler_active", &first)?
            ],
            [7.0, 1.0]
        );
        assert!(of("keda_scaler_metrics_latency_seconds", &first)? > 0.0);
        assert!(of("keda_scaler_metrics_value", &[("scaler", "backup")]).is_err());
        assert!(of("keda_scaler_detail_errors_total", &[("scaler", "backup")])? >= 2.0);
        assert!(
            of(
                "keda_scaled_object_errors_total",
                &[("scaledObject", "web")]
            )? >= 2.0
        );
        let http = [
            ("scaled_resource", "web"),
            ("scaler", "prometheus"),
            ("trigger_name", "backup"),
            ("status_code", "404"),
        ];
        assert!(of("keda_scaler_http_requests_total", &http)? >= 2.0);
        assert_eq!(of("keda_scaled_object_paused", &[])?, 0.0);
        assert_eq!(
            of(
                "keda_resource_registered_total",
                &[("type", "scaled_object")]
            )?,
            1.0
        );
        of(
            "keda_internal_scale_loop_latency_seconds",
            &[("resource", "web")],
        )?;
        assert!(
            metrics.total_where("keda_trigger_registered_total", &[("type", "prometheus")])? >= 2.0
        );
        assert!(
            metrics.total_where(
                "keda_scaler_http_request_duration_seconds_count",
                &[("status_code", "404")]
            )? >= 2.0
        );
        let metrics = scene
            .cluster
            .owner("series", "mail")
            .await?
            .metrics()
            .await?;
        assert_eq!(
            metrics.total_where(
                "keda_scaler_active",
                &[("namespace", "series"), ("type", "scaledjob")]
            )?,
            0.0
        );
        metrics.total_where(
            "keda_scaled_job_errors_total",
            &[("namespace", "series"), ("scaledJob", "mail")],
        )?;
        Ok(())
    })
    .await?;

    until("the series to go", async || {
        for shard in shared().await?.cluster.shards() {
            let page = shard.get("/metrics").await?;
            ensure!(
                !page.contains("namespace=\"series\""),
                "{} has some",
                shard.name()
            );
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn every_program_is_healthy_and_reports_its_memory() -> Result<()> {
    for component in shared().await?.cluster.components() {
        assert_eq!(
            [
                component.get("/healthz").await?,
                component.get("/readyz").await?
            ],
            ["ok"; 2]
        );
        let metrics = component.metrics().await?;
        for name in [
            "process_resident_memory_bytes",
            "shoal_allocator_allocated_bytes",
        ] {
            assert!(metrics.total(name)? > 0.0, "{name} of {}", component.name());
        }
    }
    Ok(())
}
