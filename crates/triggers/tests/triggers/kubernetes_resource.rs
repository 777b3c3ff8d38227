//! The `kubernetes-resource` trigger, against a real API server.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use shoal_backend::{ErrorKind, Metric};
use shoal_testbed::wait::{self, PATIENCE};

use crate::{
    cluster,
    kubernetes_workload::wait_for,
    spec::{Spec, configure, now},
};

fn trigger(namespace: &'static str, kind: &str) -> Spec {
    Spec::new("kubernetes-resource")
        .namespace(namespace)
        .with("resourceKind", kind)
        .with("resourceName", "load.v1")
        .with("key", "Jobs")
        .with("targetValue", "10")
}

fn object(kind: &str, jobs: &str) -> Value {
    let data = if kind == "Secret" {
        "stringData"
    } else {
        "data"
    };
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "load.v1"}, data: {"Jobs": jobs}})
}

#[tokio::test]
async fn a_config_map_and_a_secret_are_followed_in_their_own_namespace_only() -> Result<()> {
    let namespace = cluster::namespace("followed").await;
    let backends = cluster::backends().await;
    for (kind, metric, value) in [
        ("ConfigMap", "configmap-load-v1-Jobs", 7.5),
        ("Secret", "secret-load-v1-Jobs", 9.0),
    ] {
        let spec = trigger("followed", kind).with("activationTargetValue", "3");
        let scaler = spec.scaler_on(&backends);
        assert_eq!(scaler.metrics().await?, [Metric::new(metric, 10.0)]);
        namespace.apply(object(kind, "3")).await?;
        wait_for(&*scaler, 3.0, false).await?;
        namespace.apply(object(kind, &format!("{value}\n"))).await?;
        wait_for(&*scaler, value, true).await?;

        let neighbour = trigger("default", kind).scaler_on(&backends);
        let (own, other) = futures::join!(scaler.read(now()), neighbour.read(now()));
        assert_eq!(own?.value, value);
        let error = other.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Status(404));
        assert!(
            error.to_string().contains("\"load.v1\" not found"),
            "{error}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_value_is_found_in_json_and_yaml() -> Result<()> {
    let namespace = cluster::namespace("documents").await;
    let backends = cluster::backends().await;
    for (format, text, value) in [
        ("json", r#"{"queues": [{"size": "1Ki"}]}"#, 1024.0),
        ("yaml", "queues:\n- size: 250m", 0.25),
    ] {
        namespace.apply(object("ConfigMap", text)).await?;
        let spec = trigger("documents", "ConfigMap")
            .with("format", format)
            .with("valueLocation", "queues.0.size")
            .with("valueType", "quantity");
        wait_for(&*spec.scaler_on(&backends), value, true).await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_error_names_the_key_but_never_quotes_a_secret() -> Result<()> {
    let namespace = cluster::namespace("discreet").await;
    let backends = cluster::backends().await;
    let plain = || trigger("discreet", "Secret");
    let at_a = |format| plain().with("format", format).with("valueLocation", "a");
    for (spec, text, words) in [
        (
            plain(),
            "hunter2",
            "\"Jobs\" of the Secret load.v1 does not give",
        ),
        (at_a("json"), r#"{"a": hunter2}"#, "is not valid JSON"),
        (at_a("json"), r#"{"a": "hunter2"}"#, "of the type float64"),
        (at_a("yaml"), "a: [hunter2", "is not one valid YAML"),
        (at_a("yaml"), "a: hunter2", "of the type float64"),
        (at_a("yaml"), "hunter2: 1", "has nothing at"),
        (plain().with("key", "other"), "hunter2", "does not exist"),
    ] {
        namespace.apply(object("Secret", text)).await?;
        let scaler = spec.scaler_on(&backends);
        wait::until(words, PATIENCE, async || {
            let message = scaler.read(now()).await.unwrap_err().to_string();
            assert!(!message.contains("hunter2"), "{message}");
            ensure!(message.contains(words), "{message}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

#[test]
fn a_trigger_that_cannot_work_is_refused_and_warned_of() {
    let plain = || trigger("shop", "Secret");
    let json = || plain().with("format", "json");
    let named = |name| plain().with("resourceName", name);
    for (spec, words) in [
        (trigger("shop", "Pod"), "must be one of"),
        (named("../../other/secrets/a"), "a Kubernetes name"),
        (named(".."), "a Kubernetes name"),
        (named("a?watch=1"), "a Kubernetes name"),
        (plain().with("valueLocation", "a"), "needs the `format`"),
        (json(), "`valueLocation` is missing"),
        (json().with("valueLocation", "[a,a]"), "index a list"),
        (json().with("valueLocation", "@pretty"), "the modifiers"),
        (json().with("valueLocation", &"a".repeat(257)), "256 bytes"),
    ] {
        assert_eq!(spec.check(), [spec.refused(words)]);
    }
}

#[test]
fn a_secret_that_the_administrator_has_ruled_out_is_not_read() {
    configure(|settings| settings.secrets.names = Some(["other".into()].into()));
    trigger("shop", "Secret").refused("namesAllowList");
    configure(|settings| settings.secrets.namespace = Some("shoal".into()));
    trigger("shop", "Secret").refused("restrict.secret");
}
