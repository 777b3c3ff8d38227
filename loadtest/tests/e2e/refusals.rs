//! Writes that the cluster's own policies and webhooks hold up.

use anyhow::{Result, ensure};
use k8s_openapi::api::{
    admissionregistration::v1::{
        ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding, ValidatingWebhookConfiguration,
    },
    autoscaling::v2::HorizontalPodAutoscaler,
};
use kube::{Api, api::PostParams};
use serde_json::{Value, from_value, json};

use crate::scene::{Scene, assert_says, play, until, with};

/// Selects the writes of HPAs and Jobs in the scene's namespace.
fn scope(scene: &Scene, rules_field: &str) -> Value {
    let resources = ["horizontalpodautoscalers", "jobs"];
    json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.name()}},
        rules_field: [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources}],
    })
}

async fn wait_until_refused(scene: &Scene<'_>) -> Result<()> {
    let spec = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "probe"}, "maxReplicas": 1});
    let probe = from_value(json!({"metadata": {"name": "probe"}, "spec": spec}))?;
    let params = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    until("HPAs to be refused", async || {
        ensure!(
            scene
                .api::<HorizontalPodAutoscaler>()
                .create(&params, &probe)
                .await
                .is_err(),
            "admitted"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_object_whose_hpa_a_policy_refused_goes_on_once_the_policy_has_gone() -> Result<()> {
    play("policy", async |scene| {
        let (client, metadata) = (scene.cluster.client()?, json!({"name": "no-hpas"}));
        let spec = json!({"matchConstraints": scope(scene, "resourceRules"), "validations": [{"expression": "false", "message": "not today"}]});
        let policies = Api::<ValidatingAdmissionPolicy>::all(client.clone());
        policies.create(&Default::default(), &from_value(json!({"metadata": metadata, "spec": spec}))?).await?;
        let spec = json!({"policyName": "no-hpas", "validationActions": ["Deny"]});
        let binding = from_value(json!({"metadata": metadata, "spec": spec}))?;
        Api::<ValidatingAdmissionPolicyBinding>::all(client).create(&Default::default(), &binding).await?;
        wait_until_refused(scene).await?;

        scene.workload("web", 0, 20.0, json!({})).await?;
        assert_says(&scene.wait_for_condition("web", "Ready", "False").await?.message, &["HPA", "not today"]);
        policies.delete("no-hpas", &Default::default()).await?;
        scene.wait_for_replicas("web", 2).await
    })
    .await
}

#[tokio::test]
async fn a_webhook_that_is_down_is_reported_and_leads_to_no_wrong_value_and_no_stale_job()
-> Result<()> {
    play("webhook-down", async |scene| {
        let spec = json!({"secretTargetRef": [{"parameter": "bearerToken", "name": "late", "key": "token"}]});
        scene.authentication("reader", spec).await?;
        let bearer = json!({"metadata": {"authModes": "bearer", "threshold": "100"}, "authenticationRef": {"name": "reader"}});
        scene.workload("web", 1, 300.0, json!({"triggers": [with(scene.trigger("web", 300.0), bearer)]})).await?;
        scene.wait_for_status("web", "/externalMetricNames", json!(["s0-unavailable"])).await?;

        // The backend speaks no TLS, so every call to this webhook fails.
        let webhook = json!({
            "name": "down.shoal.dev", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": scene.backend.url().replace("http:", "https:")},
        });
        let configuration = json!({"metadata": {"name": "down"}, "webhooks": [with(webhook, scope(scene, "rules"))]});
        let webhooks = Api::<ValidatingWebhookConfiguration>::all(scene.cluster.client()?);
        webhooks.create(&Default::default(), &from_value(configuration)?).await?;
        wait_until_refused(scene).await?;

        scene.scaled_job("mail", 3.0, json!({})).await?;
        scene.secret("late", "token", "x").await?;
        let ready = until("the failure to be reported", async || {
            // Against the stand-in target of 1, the real value would ask for 300 replicas.
            assert!(scene.metric("web", "s0-unavailable").await.is_err());
            let ready = scene.condition("web", "Ready").await?;
            ensure!(ready.reason == "ScaledObjectCheckFailed", "{ready:?}");
            Ok(ready)
        });
        assert_says(&ready.await?.message, &["down.shoal.dev"]);
        assert_says(&scene.wait_for_event("mail", "KEDAJobCreateFailed").await?, &["down.shoal.dev"]);

        scene.backend.set("mail", 0.0);
        scene.wait_for_event("mail", "ScaledJobInactive").await?;
        webhooks.delete("down", &Default::default()).await?;
        scene.wait_for_replicas("web", 3).await?;
        scene.settles_at("mail", 0).await.map(drop)
    })
    .await
}
