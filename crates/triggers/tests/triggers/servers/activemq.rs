//! A real ActiveMQ Classic, with Jolokia's agent in place of the web console.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use shoal_testbed::{Site, java::Installation};

use super::{PASSWORD, WRONG, checks::behind_tls, http, send};
use crate::spec::Spec;

const ARTIFACTS: &[&str] = &[
    "org.apache.activemq:activemq-broker:6.3.3",
    "org.jolokia:jolokia-agent-jvm:2.6.0:jar:javaagent",
];

/// The library has no program of its own.
const MAIN: &str = r#"class Main { public static void main(String[] args) throws Exception {
    org.apache.activemq.broker.BrokerFactory.createBroker(args[0], true).waitUntilStopped();
} }"#;

/// Calls an MBean's operation.
pub async fn execute(url: &str, bean: &str, operation: &str, arguments: Value) -> Result<()> {
    let call =
        json!({"type": "exec", "mbean": bean, "operation": operation, "arguments": arguments});
    let request = http().post(url).header("Origin", "http://127.0.0.1");
    let reply = send(request.basic_auth("shoal", Some(PASSWORD)).json(&call)).await?;
    ensure!(
        serde_json::from_str::<Value>(&reply)?["status"] == 200,
        "{reply}"
    );
    Ok(())
}

#[tokio::test]
async fn activemq_gives_a_queues_size() -> Result<()> {
    let (site, java) = (
        Site::new()?,
        Installation::get("activemq-6.3.3", ARTIFACTS).await?,
    );
    let [port] = site.ports()?;
    let args = format!(
        "-javaagent:{}=host=127.0.0.1,port={port},agentContext=/api/jolokia,user=shoal,password={PASSWORD},discoveryEnabled=false \
         Main.java broker:()/shop?persistent=false",
        java.file("jolokia-agent-jvm-2.6.0-javaagent.jar").display()
    );
    site.sandbox.write("Main.java", MAIN)?;
    site.start("server", java.jvm(), &args)?;
    let (url, broker) = (
        format!("http://127.0.0.1:{port}/api/jolokia/"),
        "org.apache.activemq:type=Broker,brokerName=shop",
    );
    for name in ["orders", "eu/new orders"] {
        site.until("ActiveMQ", async || {
            execute(&url, broker, "addQueue", json!([name])).await
        })
        .await?;
        let queue = format!("{broker},destinationType=Queue,destinationName={name}");
        for _ in 0..3 {
            execute(
                &url,
                &queue,
                "sendTextMessage(java.lang.String)",
                json!(["x"]),
            )
            .await?;
        }
    }

    let login = Spec::new("activemq")
        .auth("username", "shoal")
        .auth("password", PASSWORD);
    let queue = |name| {
        let endpoint = format!("127.0.0.1:{port}");
        login.clone().and(&[
            ("managementEndpoint", &endpoint),
            ("brokerName", "shop"),
            ("destinationName", name),
        ])
    };
    queue("orders")
        .reports("activemq-orders", 10.0, 3.0, true)
        .await?;
    assert_eq!(queue("eu/new orders").value().await?, 3.0);
    assert_eq!(queue("eu!/new%20orders").value().await?, 3.0);
    queue("missing").fails("no such broker or queue").await?;
    queue("orders").auth("password", WRONG).fails("401").await?;

    let (relay, authority) = behind_tls(port, "http/1.1").await;
    let template = format!(
        "https://{}/api/jolokia/read/{broker},destinationType=Queue,destinationName=orders/QueueSize",
        relay.address()
    );
    login
        .with("restAPITemplate", &template)
        .verifies(&authority, 3.0)
        .await
}
