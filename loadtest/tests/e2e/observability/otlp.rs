//! The shards' metrics, as an OTLP receiver gets them.

use anyhow::Result;
use serde_json::json;
use shoal_testbed::{OtlpReceiver, otlp::Point};

pub async fn check(receiver: &OtlpReceiver) -> Result<()> {
    let of = |name: &'static str| {
        move |point: &Point| point.attributes.get("scaledObject") == Some(&json!(name))
    };
    let value = receiver
        .wait_for("keda.scaler.metrics.value", of("web"))
        .await?;
    assert_eq!(value.data["asDouble"], 30.0);
    let attributes = json!({
        "namespace": "shop",
        "scaledObject": "web",
        "scaler": "prometheusScaler",
        "scalerIndex": "0",
        "metric": "s0-prometheus",
    });
    assert_eq!(json!(value.attributes), attributes);

    let has_failed = |point: &Point| of("broken")(point) && point.data["asInt"] != "0";
    for name in ["keda.scaler.errors", "keda.scaledobject.errors"] {
        receiver.wait_for(name, has_failed).await?;
    }
    for name in [
        "keda.scaler.active",
        "keda.scaler.metrics.latency.seconds",
        "keda.scaled.object.paused",
    ] {
        receiver.wait_for(name, of("web")).await?;
    }
    for (name, attribute, value) in [
        ("keda.internal.scale.loop.latency.seconds", "name", "web"),
        ("keda.scaler.http.requests.count", "status_code", "503"),
        ("keda.trigger.registered.count", "type", "prometheus"),
        ("keda.resource.registered.count", "type", "scaled_object"),
    ] {
        receiver
            .wait_for(name, |point| point.attributes[attribute] == value)
            .await?;
    }

    let durations = receiver.wait_for("keda.scaler.http.request.duration.seconds", |_| true);
    let histogram = durations.await?.data;
    let number = |text: &serde_json::Value| text.as_str().unwrap().parse::<u64>().unwrap();
    let [buckets, bounds] =
        ["bucketCounts", "explicitBounds"].map(|f| histogram[f].as_array().unwrap());
    assert_eq!(buckets.len(), bounds.len() + 1);
    assert_eq!(
        buckets.iter().map(number).sum::<u64>(),
        number(&histogram["count"])
    );
    Ok(())
}
