//! Who gets a value from the adapter or from a shard.

use anyhow::{Context, Result, ensure};
use http::StatusCode;
use k8s_openapi::api::{
    authentication::v1::TokenRequest,
    core::v1::{Namespace, ServiceAccount},
};
use prost::Message;
use reqwest::{Certificate, Client};
use serde_json::json;
use shoal_proto::{MetricRequest, MetricValue};
use shoal_testbed::{
    Authority, Cluster, Identity, cluster::Extras, control_plane::FRONT_PROXY_NAME, tools,
};

use crate::scene::{Scene, assert_says, metric_path, options, play, shared, until, value_of};

fn client(cluster: &Cluster, identity: Option<&Identity>) -> Result<Client> {
    let root = Certificate::from_pem(cluster.authority().certificate().as_bytes())?;
    let mut builder = Client::builder().no_proxy().tls_certs_only([root]);
    if let Some(identity) = identity {
        builder = builder.identity(reqwest::Identity::from_pem(identity.pem().as_bytes())?);
    }
    Ok(builder.build()?)
}

async fn adapter_url(scene: &Scene<'_>) -> Result<String> {
    scene.workload("web", 0, 7.0, json!({})).await?;
    scene.wait_for_metric("web", "s0-prometheus", 7.0).await?;
    let address = scene
        .cluster
        .component("adapter")?
        .address
        .context("no address")?;
    Ok(format!(
        "https://{address}{}",
        metric_path(scene.name(), "web", "s0-prometheus")
    ))
}

#[tokio::test]
async fn only_the_front_proxy_may_say_who_is_calling() -> Result<()> {
    play("front-proxy", async |scene| {
        let (url, authorities) = (
            adapter_url(scene).await?,
            scene.cluster.control_plane().authorities(),
        );
        let ask = async |identity: Option<Identity>| {
            let request = client(scene.cluster, identity.as_ref())?.get(&url);
            anyhow::Ok(
                request
                    .header("X-Remote-User", "admin")
                    .header("X-Remote-Group", "system:masters")
                    .send()
                    .await?,
            )
        };
        let refused = [
            (None, StatusCode::UNAUTHORIZED),
            (
                Some(authorities.front_proxy.client("someone-else", None)?),
                StatusCode::UNAUTHORIZED,
            ),
            (
                Some(Authority::new("stranger")?.client(FRONT_PROXY_NAME, None)?),
                StatusCode::UNAUTHORIZED,
            ),
            // A user of the cluster is who its certificate says, whatever the headers do.
            (
                Some(authorities.cluster.client(FRONT_PROXY_NAME, None)?),
                StatusCode::FORBIDDEN,
            ),
        ];
        for (identity, status) in refused {
            assert_eq!(ask(identity).await?.status(), status);
        }
        let answer = ask(Some(
            authorities.front_proxy.client(FRONT_PROXY_NAME, None)?,
        ))
        .await?;
        assert_eq!(value_of(&answer.json().await?)?, 7.0);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_token_gets_a_value_once_its_account_may_read_metrics() -> Result<()> {
    play("tokens", async |scene| {
        let (url, client) = (adapter_url(scene).await?, client(scene.cluster, None)?);
        scene.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "reader"}})).await?;
        let (accounts, params) = (scene.api::<ServiceAccount>(), Default::default());
        let token = accounts.create_token_request("reader", &params, &TokenRequest::default()).await?;
        let token = token.status.map(|status| status.token).context("no token")?;
        let ask = async |token: &str| client.get(&url).bearer_auth(token).send().await;
        assert_eq!(ask("made-up").await?.status(), StatusCode::UNAUTHORIZED);
        assert_eq!(ask(&token).await?.status(), StatusCode::FORBIDDEN);

        let rbac = "
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: [external.metrics.k8s.io], resources: ['*'], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: reader, namespace: tokens}]
";
        scene.apply_yaml(rbac).await?;
        let value = until("the refusal to expire", async || value_of(&ask(&token).await?.json().await?)).await?;
        assert_eq!(value, 7.0);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_shard_answers_only_to_shoals_own_certificate() -> Result<()> {
    play("shard-access", async |scene| {
        adapter_url(scene).await?;
        let address = scene
            .cluster
            .owner(scene.name(), "web")
            .await?
            .address
            .context("no address")?;
        let request = MetricRequest {
            namespace: scene.name().into(),
            scaled_object: "web".into(),
            metric: "S0-Prometheus".into(),
        };
        let message = request.encode_to_vec();
        let frame = [
            &[0][..],
            &u32::try_from(message.len())?.to_be_bytes(),
            &message,
        ]
        .concat();
        let ask = async |identity: Option<Identity>| {
            let request = client(scene.cluster, identity.as_ref())?
                .post(format!("https://{address}/shoal.v1.Shard/GetMetric"));
            let reply = request
                .header("content-type", "application/grpc")
                .body(frame.clone())
                .send()
                .await?
                .bytes()
                .await?;
            anyhow::Ok(MetricValue::decode(reply.get(5..).context("no message")?)?.millis)
        };
        let peer = |authority: &Authority| authority.server("shoal-peer", &["shoal-peer"]);
        assert_eq!(ask(Some(peer(scene.cluster.authority())?)).await?, 7000);
        let cluster_admin = scene
            .cluster
            .control_plane()
            .authorities()
            .cluster
            .client("admin", Some("system:masters"))?;
        for identity in [
            None,
            Some(peer(&Authority::new("shoal-ca")?)?),
            Some(cluster_admin),
        ] {
            assert!(ask(identity).await.is_err());
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn what_does_not_exist_is_an_error_and_never_a_zero() -> Result<()> {
    play("no-metric", async |scene| {
        adapter_url(scene).await?;
        for (name, metric, cause) in [
            ("web", "s1-prometheus", "no metric"),
            ("ghost", "s0-prometheus", "no such"),
        ] {
            assert_says(
                &format!("{:#}", scene.metric(name, metric).await.unwrap_err()),
                &[cause],
            );
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn discovery_and_the_deletion_of_a_namespace_stay_clean() -> Result<()> {
    let cluster = &shared().await?.cluster;
    let mut kubectl = tools::KUBECTL.command().await?;
    kubectl
        .arg("--kubeconfig")
        .arg(cluster.control_plane().kubeconfig());
    kubectl
        .arg("--cache-dir")
        .arg(cluster.sandbox().state("kubectl"))
        .arg("api-resources");
    assert_says(
        &tools::output(kubectl).await?,
        &["externalmetrics", "scaledobjects", "sj"],
    );
    let log = std::fs::read_to_string(cluster.process("kube-apiserver")?.log_path())?;
    assert!(
        !log.contains("ResponseCode: 403"),
        "the API server was refused a document"
    );

    // In the shared cluster it would wait its turn among all other tests' namespaces.
    let cluster = &Cluster::start(options(1, Extras::default())).await?;
    let scene = Scene::new(cluster, "short-lived").await?;
    let restoring = json!({"advanced": {"restoreToOriginalReplicaCount": true}});
    scene.workload("web", 1, 5.0, restoring).await?;
    scene.wait_for_condition("web", "Ready", "True").await?;
    let namespaces = kube::Api::<Namespace>::all(cluster.client()?);
    namespaces
        .delete("short-lived", &Default::default())
        .await?;
    until("the namespace to go", async || {
        let left = namespaces.get_opt("short-lived").await?;
        ensure!(
            left.is_none(),
            "{:?}",
            left.and_then(|namespace| namespace.status)
        );
        Ok(())
    })
    .await
}
