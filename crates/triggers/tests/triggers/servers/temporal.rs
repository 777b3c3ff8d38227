//! Temporal's real development server.

use anyhow::Result;
use shoal_testbed::{Site, tools::Tool};

use super::{
    PASSWORD,
    checks::{behind_tls, fails, reads},
};
use crate::{authority::Authority, server::Server, spec::Spec};

const TEMPORAL: Tool = Tool::pinned("temporal", &["temporalio-cli=1.7.0"]);

fn queue(endpoint: &str) -> Spec {
    Spec::new("temporal").and(&[("endpoint", endpoint), ("taskQueue", "orders")])
}

#[tokio::test]
async fn temporal_gives_a_queues_backlog() -> Result<()> {
    let site = Site::new()?;
    let [port] = site.ports()?;
    let args = format!("server start-dev --ip 127.0.0.1 --port {port} --headless");
    let server = site.start("server", TEMPORAL.command().await?, &args)?;
    let address = format!("127.0.0.1:{port}");
    let orders = queue(&address);
    let scaler = orders.scaler();
    reads(&*scaler, 0.0).await?;
    for _ in 0..3 {
        let args = format!("workflow start --address {address} --type Pack --task-queue orders");
        site.run(TEMPORAL.command().await?, &args).await?;
    }
    reads(&*scaler, 3.0).await?;
    orders
        .reports("temporal-default-orders", 5.0, 3.0, true)
        .await?;
    assert_eq!(
        orders
            .clone()
            .with("queueTypes", "activity")
            .value()
            .await?,
        0.0
    );
    orders
        .clone()
        .with("selectUnversioned", "true")
        .reads(3.0)
        .await?;
    orders
        .clone()
        .with("namespace", "blog")
        .fails("blog is not found")
        .await?;
    let deployment = [
        ("workerDeploymentName", "packers"),
        ("workerDeploymentBuildId", "1"),
    ];
    orders.and(&deployment).fails("NotFound").await?;

    let (relay, authority) = behind_tls(port, "h2").await;
    let encrypted = queue(relay.address()).auth("apiKey", PASSWORD);
    encrypted.verifies(&authority, 3.0).await?;
    let misnamed = encrypted
        .auth("ca", &authority)
        .with("tlsServerName", "other.invalid");
    misnamed.fails("not valid for name").await?;
    server.kill();
    fails(&*scaler, "Connection refused").await?;
    site.sandbox.restart("server")?;
    reads(&*scaler, 0.0).await
}

#[tokio::test]
async fn temporal_is_sent_the_api_key_and_the_namespace() -> Result<()> {
    let authority = Authority::new("cloud");
    let refusal = [("content-type", "application/grpc"), ("grpc-status", "16")];
    let config = authority.issue("127.0.0.1").server(None);
    let server = Server::start(Some(config), move |_| async move { refusal }).await;
    let spec = queue(server.address())
        .auth("apiKey", PASSWORD)
        .auth("ca", &authority.pem());
    spec.fails("Unauthenticated").await?;
    let asked = server.last();
    assert_eq!(
        asked.headers()["authorization"],
        format!("Bearer {PASSWORD}")
    );
    assert_eq!(asked.headers()["temporal-namespace"], "default");
    Ok(())
}
