//! Manifests read and write back unchanged, and the chart's CRDs match the types.

use std::path::Path;
use std::{env, fs};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use shoal_api::*;

#[track_caller]
fn round_trip<K: Serialize + DeserializeOwned>(yaml: &str) -> K {
    let manifest: Value = serde_saphyr::from_str(yaml).expect("valid YAML");
    let object: K = serde_json::from_value(manifest.clone()).expect("a valid manifest");
    assert_eq!(json!(object), manifest);
    object
}

#[test]
fn the_chart_holds_the_current_crds() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../charts/shoal/definitions");
    for crd in crds() {
        let path = folder.join(format!("{}.yaml", crd.spec.names.plural));
        let yaml = serde_saphyr::to_string(&crd).unwrap();
        let current = format!("# Generated from crates/api. Do not edit.\n{yaml}");
        if env::var("SHOAL_REGENERATE").is_ok_and(|value| value == "1") {
            fs::write(&path, &current).unwrap();
        }
        assert!(
            fs::read_to_string(&path).unwrap() == current,
            "{} is stale: run SHOAL_REGENERATE=1 cargo test -p shoal-api",
            path.display()
        );
    }
}

#[test]
fn every_crd_fits_the_annotation_that_kubectl_apply_writes() {
    for crd in crds() {
        let size = json!(crd).to_string().len();
        assert!(
            size < 200 * 1024,
            "{} takes {size} bytes",
            crd.spec.names.kind
        );
    }
}

#[test]
fn a_scaled_object_round_trips() {
    let object: ScaledObject = round_trip(
        r#"
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: shop}
spec:
  scaleTargetRef: {name: shop, apiVersion: apps/v1, kind: StatefulSet, envSourceContainerName: app}
  pollingInterval: 5
  cooldownPeriod: 60
  initialCooldownPeriod: 10
  idleReplicaCount: 0
  minReplicaCount: 2
  maxReplicaCount: 9
  fallback: {failureThreshold: 3, replicas: 4, behavior: currentReplicasIfHigher}
  advanced:
    restoreToOriginalReplicaCount: true
    horizontalPodAutoscalerConfig:
      name: shop
      behavior: {scaleDown: {policies: [{type: Pods, value: 1, periodSeconds: 15}]}}
    scalingModifiers: {formula: lag * 2, target: "10", activationTarget: "1", metricType: Value}
  triggers:
    - type: kafka
      name: lag
      metricType: AverageValue
      useCachedMetrics: true
      metadata: {topic: orders}
      authenticationRef: {name: kafka, kind: ClusterTriggerAuthentication}
status:
  scaleTargetGVKR: {group: apps, version: v1, kind: StatefulSet, resource: statefulsets}
  lastActiveTime: "2025-01-02T03:04:05Z"
  health: {s0-kafka-orders: {numberOfFailures: 1, status: Failing}}
  triggersActivity: {s0-kafka-orders: {isActive: false}}
  conditions: [{type: Ready, status: "True", reason: ScaledObjectReady}]
"#,
    );
    assert!(
        object
            .status
            .unwrap()
            .conditions
            .is_true(ConditionType::Ready)
    );
}

#[test]
fn a_scaled_job_round_trips() {
    round_trip::<ScaledJob>(
        r#"
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata: {name: encode}
spec:
  jobTargetRef: {backoffLimit: 2, template: {spec: {containers: [{name: work, image: encoder}]}}}
  successfulJobsHistoryLimit: 1
  rollout: {strategy: gradual, propagationPolicy: foreground}
  scalingStrategy:
    strategy: custom
    customScalingQueueLengthDeduction: 1
    customScalingRunningJobPercentage: "0.5"
    pendingPodConditions: [Ready]
    multipleScalersCalculation: avg
  triggers: [{type: redis, metadata: {}}]
status: {Paused: "no", jobSequence: {reserved: 7, confirmed: 5}}
"#,
    );
}

#[test]
fn an_authentication_round_trips_and_hides_its_token_from_debug() {
    let object: ClusterTriggerAuthentication = round_trip(
        r#"
apiVersion: keda.sh/v1alpha1
kind: ClusterTriggerAuthentication
metadata: {name: shared}
spec:
  podIdentity: {provider: aws-eks, roleArn: role, externalID: id, identityOwner: keda}
  secretTargetRef: [{parameter: password, name: db, key: password}]
  hashiCorpVault:
    address: https://vault.example
    authentication: token
    credential: {token: hunter2}
    secrets: [{parameter: a, path: b, key: c, type: ""}, {parameter: d, path: e, key: f, type: secretV2}]
  oauth2:
    type: clientCredentials
    clientId: shoal
    tokenUrl: https://login.example
    clientSecret: {valueFrom: {secretKeyRef: {name: login, key: secret}}}
status: {scaledobjects: "a,b"}
"#,
    );
    let printed = format!("{object:?}");
    assert!(printed.contains("vault.example") && !printed.contains("hunter2"));
}

#[test]
fn a_cloud_event_source_round_trips() {
    let source: CloudEventSource = round_trip(
        r#"
apiVersion: eventing.keda.sh/v1alpha1
kind: CloudEventSource
metadata: {name: audit}
spec:
  destination: {http: {uri: "http://sink.example"}}
  eventSubscription: {includedEventTypes: [keda.scaledjob.rolloutcleanup.failed.v1]}
"#,
    );
    let included = source.spec.event_subscription.unwrap().included_event_types;
    assert_eq!(
        included[0].to_string(),
        "keda.scaledjob.rolloutcleanup.failed.v1"
    );
}

#[test]
fn empty_statuses_write_nothing() {
    assert_eq!(json!(ScaledObjectStatus::default()), json!({}));
    assert_eq!(json!(ScaledJobStatus::default()), json!({}));
}
