//! A ClusterTriggerAuthentication that two namespaces use.

use anyhow::{Result, ensure};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use shoal_api::ClusterTriggerAuthentication;
use shoal_testbed::{Cluster, cluster::Extras};

use crate::scene::{Scene, each, options, until, with};

#[tokio::test]
async fn its_secret_goes_only_to_the_hosts_in_its_annotation_and_a_refusal_lowers_no_count()
-> Result<()> {
    let operator = Extras::default().arg("--cluster-object-namespace=platform");
    let cluster = Cluster::start(options(1, operator)).await?;
    let (owner, tenant) = (
        Scene::new(&cluster, "platform").await?,
        Scene::new(&cluster, "tenant").await?,
    );
    owner.secret("metrics", "token", "hunter2").await?;
    let allow = async |hosts: String| {
        let api = Api::<ClusterTriggerAuthentication>::all(cluster.control_plane().client()?);
        let object = json!({
            "apiVersion": "keda.sh/v1alpha1",
            "kind": "ClusterTriggerAuthentication",
            "metadata": {"name": "metrics", "annotations": {"shoal.dev/allowed-hosts": hosts}},
            "spec": {"secretTargetRef": [{"parameter": "bearerToken", "name": "metrics", "key": "token"}]},
        });
        api.patch(
            "metrics",
            &PatchParams::apply("test"),
            &Patch::Apply(object),
        )
        .await?;
        anyhow::Ok(())
    };
    let spec = |scene: &Scene, name: &str| {
        let reference = json!({"name": "metrics", "kind": "ClusterTriggerAuthentication"});
        let auth = json!({"metadata": {"authModes": "bearer"}, "authenticationRef": reference});
        json!({"triggers": [with(scene.trigger(name, 10.0), auth)], "fallback": {"failureThreshold": 1, "replicas": 1}})
    };
    allow(owner.backend.address().to_string()).await?;
    tenant
        .workload("thief", 0, 30.0, spec(&tenant, "thief"))
        .await?;
    owner.workload("clock", 0, 0.0, json!({})).await?;
    let modes = ["hpa", "direct"];
    each(modes, async |mode| {
        owner
            .workload_in(mode, mode, 0, 30.0, spec(&owner, mode))
            .await?;
        owner.wait_for_replicas(mode, 3).await
    })
    .await?;
    let refused = async |scene: &Scene<'_>, name: &str| {
        let cure = format!(
            "add \"{}\" to its annotation shoal.dev/allowed-hosts",
            scene.backend.address()
        );
        until("the refusal", async || {
            let ready = scene.condition(name, "Ready").await?;
            ensure!(ready.message.contains(&cure), "{ready:?}");
            Ok(())
        })
        .await
    };
    refused(&tenant, "thief").await?;
    assert_eq!(tenant.backend.count("thief"), 0);

    // Only the annotation changes.
    allow(tenant.backend.address().to_string()).await?;
    tenant.wait_for_replicas("thief", 3).await?;
    each(modes, async |mode| {
        let trail = owner.trail(mode).await?;
        owner.wait_for_condition(mode, "Fallback", "True").await?;
        let reads = owner.backend.count(mode);
        owner.polls("clock", 6).await?;
        refused(&owner, mode).await?;
        ensure!(owner.backend.count(mode) == reads);
        trail.is(&[3])
    })
    .await
}
