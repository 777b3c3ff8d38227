//! Servers that send their clients on to other hosts.

use anyhow::Result;
use axum::response::Redirect;
use serde_json::json;

use crate::{
    authority::Authority,
    checks::PASSWORD,
    server::{Asked, Server},
    spec::Spec,
};

const BACKLOG: &str = r#"{"subscriptions": {"packers": {"msgBacklog": 6}}}"#;

fn anonymous(url: &str) -> Spec {
    Spec::new("pulsar").and(&[
        ("adminURL", url),
        ("topic", "persistent://public/default/orders"),
        ("subscription", "packers"),
    ])
}

fn pulsar(url: &str) -> Spec {
    (anonymous(url).with("authModes", "bearer")).auth("bearerToken", PASSWORD)
}

/// The same server, as another host.
fn by_name(server: &Server) -> String {
    server.url.replace("127.0.0.1", "localhost")
}

#[tokio::test]
async fn pulsars_credentials_go_to_another_host_only_if_their_owner_lists_it() -> Result<()> {
    let other = Server::fixed(BACKLOG).await;
    let broker = Server::fixed(Redirect::temporary(&by_name(&other))).await;
    let spec = pulsar(&broker.url);
    for spec in [
        spec.clone(),
        spec.clone().with("peerHosts", "*"),
        spec.clone().auth("peerHosts", "*.localhost"),
    ] {
        spec.fails("list it in the TriggerAuthentication's `peerHosts`")
            .await?;
    }
    assert_eq!(other.log().accepted, 0);

    assert_eq!(anonymous(&broker.url).value().await?, 6.0);
    assert_eq!(spec.auth("peerHosts", "a, Local*").value().await?, 6.0);
    let sent = other.last();
    assert_eq!(
        sent.headers()["authorization"],
        format!("Bearer {PASSWORD}")
    );
    Ok(())
}

#[tokio::test]
async fn pulsars_credentials_go_to_an_address_of_the_configured_name() -> Result<()> {
    let pod = Server::fixed(BACKLOG).await;
    let service = Server::fixed(Redirect::temporary(&pod.url)).await;
    assert_eq!(pulsar(&by_name(&service)).value().await?, 6.0);
    assert!(pod.last().headers().contains_key("authorization"));
    Ok(())
}

#[tokio::test]
async fn no_redirect_leaves_tls() -> Result<()> {
    let plain = Server::fixed(BACKLOG).await;
    let (config, away) = (
        Authority::new("ours").issue("127.0.0.1").server(None),
        Redirect::temporary(&plain.url),
    );
    let secure = Server::start(Some(config), move |_| std::future::ready(away.clone())).await;
    let first = Server::fixed(Redirect::temporary(&secure.url)).await;
    for spec in [
        pulsar(&first.url),
        pulsar(&secure.url).auth("peerHosts", "*"),
        Spec::prometheus(&secure.url),
    ] {
        spec.with("unsafeSsl", "true").fails("has no TLS").await?;
    }
    assert_eq!(plain.log().accepted, 0);
    Ok(())
}

#[tokio::test]
async fn a_nats_login_goes_only_to_listed_servers() -> Result<()> {
    let server = Server::start(None, async |asked: Asked| {
        let consumer = json!({
            "name": "c", "num_pending": 4, "num_ack_pending": 0, "cluster": {"leader": "n1"},
        });
        let streams = json!([{"name": "s", "consumer_detail": [consumer]}]);
        axum::Json(match asked.uri().path() {
            "/varz" => json!({"server_name": "n1", "connect_urls": ["localhost:4222"]}),
            _ => json!({
                "meta_cluster": {"cluster_size": 3},
                "account_details": [{"id": "a", "stream_detail": streams}],
            }),
        })
    })
    .await;
    let endpoint = format!("shoal:{PASSWORD}@{}", server.address());
    let spec = Spec::new("nats-jetstream")
        .and(&[("account", "a"), ("stream", "s"), ("consumer", "c")])
        .auth("natsServerMonitoringEndpoint", &endpoint);
    spec.fails("`peerHosts`").await?;
    let is_configured = |asked: &Asked| asked.headers()["host"] == server.address();
    assert!(server.log().requests.iter().all(is_configured));
    assert_eq!(spec.auth("peerHosts", "localhost").value().await?, 4.0);
    Ok(())
}
