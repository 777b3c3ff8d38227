//! A real NATS, alone and as a cluster.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shoal_testbed::{Site, tools};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::{Duration, timeout},
};

use super::checks::{behind_tls, reads};
use crate::spec::Spec;

/// A request and its reply, of which a cluster that has no leader yet gives none.
async fn request(server: &str, subject: &str, body: Value) -> Result<Value> {
    let (mut link, body) = (TcpStream::connect(server).await?, body.to_string());
    let inbox = format!("inbox.{}", link.local_addr()?.port());
    let text = format!(
        "CONNECT {{}}\r\nSUB {inbox} 1\r\nPUB {subject} {inbox} {}\r\n{body}\r\n",
        body.len()
    );
    link.write_all(text.as_bytes()).await?;
    let mut lines = BufReader::new(link).lines();
    let mut line = async || {
        timeout(Duration::from_secs(5), lines.next_line())
            .await??
            .context("closed")
    };
    while !line().await?.starts_with("MSG") {}
    let reply: Value = serde_json::from_str(&line().await?)?;
    ensure!(reply["error"].is_null(), "{reply}");
    Ok(reply)
}

/// Three orders, of which one is delivered and not acknowledged.
async fn fill(site: &Site, server: &str, replicas: u8) -> Result<()> {
    let stream = json!({"name": "orders", "num_replicas": replicas});
    let config = json!({"durable_name": "packers", "ack_policy": "explicit"});
    let consumer = json!({"stream_name": "orders", "config": config});
    for (subject, body) in [
        ("$JS.API.STREAM.CREATE.orders", stream),
        ("$JS.API.CONSUMER.DURABLE.CREATE.orders.packers", consumer),
        ("orders", json!({})),
        ("orders", json!({})),
        ("orders", json!({})),
        ("$JS.API.CONSUMER.MSG.NEXT.orders.packers", json!(1)),
    ] {
        site.until(subject, async || {
            request(server, subject, body.clone()).await
        })
        .await?;
    }
    Ok(())
}

fn packers(endpoint: &str) -> Spec {
    Spec::new("nats-jetstream").and(&[
        ("natsServerMonitoringEndpoint", endpoint),
        ("account", "$G"),
        ("stream", "orders"),
        ("consumer", "packers"),
    ])
}

#[tokio::test]
async fn nats_gives_a_consumers_lag() -> Result<()> {
    if !tools::has_from_debian("nats-server")? {
        return Ok(());
    }
    let site = Site::new()?;
    let [port, monitor] = site.ports()?;
    let args = format!("-js -sd . -a 127.0.0.1 -p {port} -m {monitor}");
    site.start("server", Command::new("nats-server"), &args)?;
    fill(&site, &format!("127.0.0.1:{port}"), 1).await?;

    let spec = packers(&format!("127.0.0.1:{monitor}"));
    spec.reports("nats-jetstream-orders", 10.0, 3.0, true)
        .await?;
    for parameter in ["stream", "consumer", "account"] {
        spec.clone()
            .with(parameter, "missing")
            .fails(parameter)
            .await?;
    }
    let (relay, authority) = behind_tls(monitor, "http/1.1").await;
    packers(relay.address())
        .with("useHttps", "true")
        .verifies(&authority, 3.0)
        .await
}

#[tokio::test]
async fn in_a_nats_cluster_the_consumers_leader_is_followed() -> Result<()> {
    if !tools::has_from_debian("nats-server")? {
        return Ok(());
    }
    let site = Site::new()?;
    let [port, monitor, route] = site.ports()?;
    let hosts = ["127.0.0.1", "127.0.0.2", "127.0.0.3"];
    let routes = hosts.map(|host| format!("nats://{host}:{route}")).join(",");
    for host in hosts {
        let args = format!(
            "-js -sd {host} -n {host} -a {host} -p {port} -m {monitor} \
             --cluster_name shop --cluster nats://{host}:{route} --routes {routes}"
        );
        site.start(host, Command::new("nats-server"), &args)?;
    }
    fill(&site, &format!("127.0.0.1:{port}"), 3).await?;
    let info = "$JS.API.CONSUMER.INFO.orders.packers";
    let info = request(&format!("127.0.0.1:{port}"), info, json!({})).await?;
    let leader = info["cluster"]["leader"].as_str().context("no leader")?;
    let follower = hosts.into_iter().find(|host| *host != leader).unwrap();

    let scaler = packers(&format!("{follower}:{monitor}")).scaler();
    assert_eq!(crate::spec::value(&*scaler).await?, 3.0);
    site.sandbox.process(leader)?.kill();
    reads(&*scaler, 3.0).await
}
