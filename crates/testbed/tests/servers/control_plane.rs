//! One control plane, shared by tests that each have a runtime of their own.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::Api;
use serde_json::json;
use shoal_testbed::{
    ControlPlane,
    control_plane::{FRONT_PROXY_NAME, Options},
    wait::{self, PATIENCE},
    workload::{Namespace, prometheus_trigger},
};
use tokio::sync::OnceCell;

async fn plane() -> Result<&'static ControlPlane> {
    static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
    let options = Options {
        controllers: true,
        audit_log: true,
        dir: None,
    };
    PLANE.get_or_try_init(|| ControlPlane::start(options)).await
}

#[tokio::test]
async fn a_deployment_gets_its_pods() -> Result<()> {
    let namespace = Namespace::create(plane().await?.client()?, "pods").await?;
    namespace.deployment("web", 0).await?;
    assert_eq!(namespace.replicas("web").await?, 0);
    namespace.scale("web", 2).await?;
    wait::until("2 pods", PATIENCE, async || {
        let pods = namespace.api::<Pod>().list(&Default::default()).await?;
        ensure!(pods.items.len() == 2, "{} pods", pods.items.len());
        Ok(())
    })
    .await
}

#[tokio::test]
async fn scaled_objects_can_be_applied_from_json_and_yaml() -> Result<()> {
    let namespace = Namespace::create(plane().await?.client()?, "crds").await?;
    let trigger = prometheus_trigger("http://prometheus.invalid", "up", 1.0);
    let spec = json!({"triggers": [trigger]});
    namespace.scaled_object("json", spec).await?;
    let manifests = "
apiVersion: v1
kind: ConfigMap
metadata: {name: first}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: yaml}
spec:
  scaleTargetRef: {name: yaml}
  triggers: [{type: cpu, metadata: {value: '50'}}]
";
    namespace.apply_yaml(manifests).await?;
    for name in ["json", "yaml"] {
        let object = namespace.scaled_objects().get(name).await?;
        assert_eq!(object.data["spec"]["scaleTargetRef"]["name"], name);
    }
    Ok(())
}

#[tokio::test]
async fn an_ordinary_user_is_refused_and_the_audit_log_shows_it() -> Result<()> {
    let plane = plane().await?;
    let visitor = plane.authorities().cluster.client("visitor", None)?;
    let api = Api::<ConfigMap>::namespaced(plane.client_as(&visitor).await?, "default");
    let refusal = api.get("settings").await.unwrap_err().to_string();
    assert!(refusal.contains("forbidden"), "{refusal}");

    let request = wait::until("the request to be logged", PATIENCE, async || {
        let mut requests = plane.requests()?;
        requests.retain(|request| request.user == "visitor");
        ensure!(requests.len() == 1, "{requests:?}");
        Ok(requests.remove(0))
    })
    .await?;
    assert_eq!(
        [request.verb, request.resource, request.name],
        ["get", "configmaps", "settings"]
    );
    assert_eq!(request.code, Some(403));
    Ok(())
}

#[tokio::test]
async fn aggregated_servers_are_told_to_trust_the_front_proxy() -> Result<()> {
    let plane = plane().await?;
    let api = Api::<ConfigMap>::namespaced(plane.client()?, "kube-system");
    let published = wait::until("the settings to be published", PATIENCE, async || {
        Ok(api.get("extension-apiserver-authentication").await?)
    });
    let settings = published.await?.data.unwrap();
    assert_eq!(
        settings["requestheader-client-ca-file"],
        plane.authorities().front_proxy.certificate()
    );
    assert!(settings["requestheader-allowed-names"].contains(FRONT_PROXY_NAME));
    Ok(())
}
