//! For each rule on credentials: one namespace's listener gets nothing, and another's gets what is allowed.

use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::{Router, response::Redirect};
use parking_lot::Mutex;
use serde_json::{Value, json};
use shoal_testbed::{Authority, Cluster, LoopbackServer, cluster::Extras};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    task::JoinSet,
};

use crate::scene::{Scene, each, options, until};

/// Keeps all that it is sent. To PostgreSQL's client it has no TLS, and asks for the password in the clear.
struct Listener {
    port: u16,
    heard: Arc<Mutex<String>>,
    _task: JoinSet<()>,
}

impl Listener {
    async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (port, heard) = (
            listener.local_addr()?.port(),
            Arc::<Mutex<String>>::default(),
        );
        let (mut task, all) = (JoinSet::new(), heard.clone());
        task.spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let mut buffer = [0; 4096];
                while let Ok(length @ 1..) = stream.read(&mut buffer).await {
                    all.lock()
                        .push_str(&String::from_utf8_lossy(&buffer[..length]));
                    let reply: &[u8] = match buffer[..length] {
                        [0, 0, 0, 8, 4, 210, 22, 47] => b"N",
                        [0, 0, _, _, 0, 3, 0, _, ..] => b"R\0\0\0\x08\0\0\0\x03",
                        _ => break,
                    };
                    stream.write_all(reply).await.ok();
                }
            }
        });
        Ok(Self {
            port,
            heard,
            _task: task,
        })
    }
}

/// A trigger's type, metadata and authentication, for a listener at `port`.
fn trigger(
    rule: &str,
    is_allowed: bool,
    port: u16,
    redirect: &str,
    ca: &str,
) -> (&'static str, Value, Value) {
    let pick = |allowed, refused| if is_allowed { allowed } else { refused };
    let signed = |host| {
        let metadata = json!({"serverAddress": format!("http://{host}:{port}"), "query": "q", "threshold": "1", "awsRegion": "eu-west-1", "identityOwner": "operator"});
        ("prometheus", metadata, json!({}))
    };
    match rule {
        "grant" => signed("127.0.0.1"),
        "host" => signed(pick("127.0.0.1", "localhost")),
        "redirect" => (
            "pulsar",
            json!({"adminURL": redirect, "topic": "persistent://a/b/c", "subscription": "s", "authModes": "bearer"}),
            json!({"token": "hunter2", "peerHosts": pick("localhost", "")}),
        ),
        "rabbitmq" => (
            "rabbitmq",
            json!({"queueName": "q"}),
            json!({"host": format!("amqp://u:hunter2@127.0.0.1:{port}"), "tls": pick("disable", "enable")}),
        ),
        "kafka" => (
            "kafka",
            json!({"bootstrapServers": format!("127.0.0.1:{port}"), "consumerGroup": "g", "topic": "t", "tls": pick("disable", "")}),
            json!({"ca": ca}),
        ),
        _ => (
            "postgresql",
            json!({"query": "q", "targetQueryValue": "1"}),
            json!({"connection": format!("postgres://u:hunter2@127.0.0.1:{port}/d{}", pick("?sslmode=prefer", ""))}),
        ),
    }
}

#[tokio::test]
async fn a_tenants_listener_hears_nothing_that_is_not_allowed() -> Result<()> {
    let operator = (Extras::default().env("AWS_ACCESS_KEY_ID", "hunter2"))
        .env("AWS_SECRET_ACCESS_KEY", "secret")
        .arg("--identity-grants=allowed=operator,granted=operator")
        .arg("--identity-hosts=clouds,unverified:127.0.0.1");
    let cluster = Cluster::start(options(1, operator)).await?;
    let ca = Authority::new("company")?.certificate();
    let allowed = Scene::new(&cluster, "allowed").await?;
    let (tenant, granted) = (
        Scene::new(&cluster, "tenant").await?,
        Scene::new(&cluster, "granted").await?,
    );
    let rules = [
        ("grant", "cloudIdentity.grants", "hunter2"),
        ("host", "cloudIdentity.hosts", "hunter2"),
        ("redirect", "`peerHosts`", "hunter2"),
        ("rabbitmq", "amqps://", "AMQP"),
        ("kafka", "set `tls` to enable", "shoal"),
        ("postgresql", "`sslmode`", "hunter2"),
    ];
    each(rules, async |(rule, cure, sign)| {
        let refused = if rule == "host" { &granted } else { &tenant };
        for (scene, is_allowed) in [(refused, false), (&allowed, true)] {
            let listener = Listener::start().await?;
            let to = format!("http://localhost:{}", listener.port);
            let redirect = LoopbackServer::start(Router::new().fallback(async move || Redirect::temporary(&to)))?;
            let (kind, metadata, auth) = trigger(rule, is_allowed, listener.port, &redirect.url(), &ca);
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": rule}, "stringData": auth});
            scene.apply(secret).await?;
            let keys = auth.as_object().into_iter().flat_map(|it| it.keys());
            let references: Vec<_> = keys.map(|key| json!({"parameter": key, "name": rule, "key": key})).collect();
            scene.authentication(rule, json!({"secretTargetRef": references})).await?;
            let trigger = json!({"type": kind, "metadata": metadata, "authenticationRef": {"name": rule}});
            scene.workload(rule, 1, 0.0, json!({"triggers": [trigger]})).await?;
            until(format!("{rule} in {}", scene.name()), async || {
                let ready = scene.condition(rule, "Ready").await?;
                ensure!(if is_allowed { listener.heard.lock().contains(sign) } else { ready.message.contains(cure) }, "{ready:?}");
                Ok(())
            })
            .await?;
            ensure!(listener.heard.lock().contains(sign) == is_allowed);
            ensure!(scene.replicas(rule).await? == 1);
        }
        Ok(())
    })
    .await
}
