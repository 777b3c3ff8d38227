//! A real ActiveMQ Artemis.

use std::process::Command;

use anyhow::Result;
use serde_json::json;
use shoal_testbed::{Site, java::Installation};

use super::{PASSWORD, WRONG, activemq::execute, checks::behind_tls};
use crate::spec::Spec;

const ARCHIVE: &str = "org.apache.activemq:apache-artemis:2.40.0:tar.gz:bin";

#[tokio::test]
async fn artemis_gives_a_queues_message_count() -> Result<()> {
    let (site, java) = (
        Site::new()?,
        Installation::get("artemis-2.40.0", &[ARCHIVE]).await?,
    );
    let [port, core] = site.ports()?;
    let mut unpack = Command::new("tar");
    unpack
        .arg("xf")
        .arg(java.file("apache-artemis-2.40.0-bin.tar.gz"));
    site.run(unpack, "").await?;
    let script = |path| {
        let mut command = Command::new(site.path(path));
        command
            .env("JAVA_HOME", java.home())
            .env("JAVA_ARGS_APPEND", "-XX:TieredStopAtLevel=1");
        command
    };
    let create = format!(
        "create broker --silent --name shop --user shoal --password {PASSWORD} --require-login \
         --host 127.0.0.1 --default-port {core} --http-host 127.0.0.1 --http-port {port} \
         --no-amqp-acceptor --no-hornetq-acceptor --no-mqtt-acceptor --no-stomp-acceptor \
         --nio --no-autotune --disable-persistence --queues orders:anycast"
    );
    site.run(script("apache-artemis-2.40.0/bin/artemis"), &create)
        .await?;
    site.start("server", script("broker/bin/artemis"), "run")?;
    let url = format!("http://127.0.0.1:{port}/console/jolokia/");
    let bean = r#"org.apache.activemq.artemis:broker="shop",component=addresses,address="orders",subcomponent=queues,routing-type="anycast",queue="orders""#;
    let operation =
        "sendMessage(java.util.Map,int,java.lang.String,boolean,java.lang.String,java.lang.String)";
    for _ in 0..3 {
        let message = || json!([{}, 3, "x", false, "shoal", PASSWORD]);
        site.until("Artemis", async || {
            execute(&url, bean, operation, message()).await
        })
        .await?;
    }

    let login = Spec::new("artemis-queue")
        .auth("username", "shoal")
        .auth("password", PASSWORD);
    let orders = login.clone().and(&[
        ("managementEndpoint", &format!("127.0.0.1:{port}")),
        ("brokerName", "shop"),
        ("brokerAddress", "orders"),
        ("queueName", "orders"),
    ]);
    orders.reports("artemis-orders", 10.0, 3.0, false).await?;
    orders
        .clone()
        .with("queueName", "missing")
        .fails("no such broker or queue")
        .await?;
    orders
        .clone()
        .with("corsHeader", "http://other.invalid")
        .fails("corsHeader")
        .await?;
    orders.auth("password", WRONG).fails("403").await?;

    let (relay, authority) = behind_tls(port, "http/1.1").await;
    let template = format!(
        "https://{}/console/jolokia/read/{bean}/MessageCount",
        relay.address()
    );
    login
        .with("restApiTemplate", &template)
        .verifies(&authority, 3.0)
        .await
}
