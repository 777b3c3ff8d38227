//! The OTLP export, which every process has, over each transport.

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_testbed::{
    OtlpReceiver,
    otlp::{Point, Transport},
    wait::{self, PATIENCE},
};

use crate::{
    bed::{self, Coordinator},
    user::{User, manifest},
};

async fn exporter(name: &str, mut env: Vec<(String, String)>) -> Result<Coordinator> {
    env.push(("POD_NAME".into(), name.into()));
    let (bed, _) = bed::shared().await;
    bed.bystander(name, |command| {
        command.arg("--enable-opentelemetry-metrics").envs(env);
    })
}

#[tokio::test]
async fn a_receiver_decodes_gauges_and_sums_and_its_refusal_is_reported() -> Result<()> {
    let receiver = OtlpReceiver::start().await?;
    // Its filter lets through nothing that a coordinator records.
    let spec = json!({
        "destination": {"http": {"uri": "http://sink.invalid"}},
        "eventSubscription": {"includedEventTypes": ["keda.scaledjob.ready.v1"]},
    });
    let source = manifest(
        "eventing.keda.sh/v1alpha1",
        "CloudEventSource",
        "audit",
        spec,
    );
    User::new("telemetry").await.admitted(source).await;

    for (name, transport) in [
        ("over-http", Transport::Http),
        ("over-grpc", Transport::Grpc),
        ("over-tls", Transport::GrpcWithMutualTls),
    ] {
        let coordinator = exporter(name, receiver.env(transport)).await?;
        let is_own = |point: &Point| point.resource["service.instance.id"] == name;
        let build = receiver.wait_for("keda.build.info", is_own).await?;
        assert_eq!(build.scope, "keda-open-telemetry-metrics");
        assert_eq!(build.attributes["version"], env!("CARGO_PKG_VERSION"));
        assert_eq!(build.data["asInt"], "1");

        let queued = receiver.wait_for("keda.cloudeventsource.events.queued", is_own);
        assert_eq!(queued.await?.data["asDouble"], 0.0);
        let is_audit = |p: &Point| is_own(p) && p.attributes["cloudEventSource"] == "audit";
        let emitted = receiver.wait_for("keda.cloudeventsource.events.emitted.count", is_audit);
        let sum = emitted.await?.aggregation;
        assert_eq!(
            sum["aggregationTemporality"],
            "AGGREGATION_TEMPORALITY_CUMULATIVE"
        );
        assert_eq!(sum["isMonotonic"], true);
        coordinator
            .wait_for("/metrics", "shoal_otlp_export_failures_total 0")
            .await?;
        coordinator.process.stop(PATIENCE).await;
    }

    for (name, transport, cause) in [
        ("refused-http", Transport::Http, "401"),
        ("refused-grpc", Transport::Grpc, "gRPC status"),
    ] {
        let mut env = receiver.env(transport);
        env.push((
            "OTEL_EXPORTER_OTLP_METRICS_HEADERS".into(),
            "api-key=hunter2".into(),
        ));
        let coordinator = exporter(name, env).await?;
        wait::until("several failed exports", PATIENCE, async || {
            let metrics: shoal_testbed::Metrics = coordinator.get("/metrics").await?.parse()?;
            ensure!(metrics.total("shoal_otlp_export_failures_total")? >= 2.0);
            Ok(())
        })
        .await?;
        coordinator.process.stop(PATIENCE).await;
        let log = std::fs::read_to_string(coordinator.process.log_path())?;
        let warnings: Vec<_> = log.lines().filter(|line| line.contains("OTLP")).collect();
        assert!(
            matches!(warnings[..], [only] if only.contains(cause)),
            "{log}"
        );
        assert!(!log.contains("hunter2"));
    }
    Ok(())
}
