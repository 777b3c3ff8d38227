//! What an administrator decides for all tenants.

use anyhow::Result;
use serde_json::json;
use shoal_testbed::{Authority, Cluster, ExternalScaler, Sandbox, cluster::Extras};

use crate::scene::{Scene, assert_says, options, with};

#[tokio::test]
async fn namespaces_authorities_and_secrets_are_those_that_were_allowed() -> Result<()> {
    let (authority, folder) = (Authority::new("company")?, Sandbox::temporary()?);
    folder.write("ca/company.crt", authority.certificate())?;
    let watching = Extras::default().env("WATCH_NAMESPACE", "watched, unused");
    let operator = watching.clone().env("KEDA_RESTRICT_SECRET_ACCESS", "true");
    let operator = operator.env("SHOAL_CA_DIR", folder.state("ca").display().to_string());
    let mut options = options(1, operator);
    options.coordinator = watching;
    let cluster = Cluster::start(options).await?;
    let (watched, ignored) = (
        Scene::new(&cluster, "watched").await?,
        Scene::new(&cluster, "ignored").await?,
    );
    ignored.workload("web", 0, 10.0, json!({})).await?;

    let server =
        ExternalScaler::start_tls(&authority.server("scaler", &["127.0.0.1"])?, None).await?;
    server.set("backlog", 10.0, 20.0).await?;
    let trigger = json!({"type": "external", "metadata": {"scalerAddress": server.address(), "enableTLS": "true"}});
    watched
        .workload("trusting", 0, 0.0, json!({"triggers": [trigger]}))
        .await?;

    watched.secret("own", "token", "hunter2").await?;
    let spec =
        json!({"secretTargetRef": [{"parameter": "bearerToken", "name": "own", "key": "token"}]});
    watched.authentication("reader", spec).await?;
    let bearer =
        json!({"metadata": {"authModes": "bearer"}, "authenticationRef": {"name": "reader"}});
    let trigger = with(watched.trigger("secretive", 10.0), bearer);
    watched
        .workload("secretive", 0, 10.0, json!({"triggers": [trigger]}))
        .await?;

    watched.wait_for_replicas("trusting", 2).await?;
    let ready = watched
        .wait_for_condition("secretive", "Ready", "False")
        .await?;
    assert_says(&ready.message, &["Secret \"own\"", "restricted"]);
    assert!(
        watched
            .requests()?
            .iter()
            .all(|request| request.resource != "secrets")
    );
    assert_eq!(
        (ignored.requests()?, ignored.backend.count("web")),
        (vec![], 0)
    );
    Ok(())
}
