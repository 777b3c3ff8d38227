//! A trigger that asks for TLS gets it, or is refused.

use anyhow::{Result, ensure};
use futures::future::join_all;
use shoal_testbed::wait::{self, PATIENCE};
use tokio::{io::AsyncReadExt, sync::watch};

use crate::{
    authority::Authority,
    checks::PASSWORD,
    server::{SEVEN, Server},
    spec::{Spec, value},
    unreachable::specs,
};

const REFUSAL: &str = "asks for TLS, but the connection would have none";
const TLS_HANDSHAKE: u8 = 22;

/// These have no TLS parameters, since their address is the vendor's or Kubernetes' own.
const HOSTED: &str = "aws- azure- datadog gcp- github- kubernetes- new-relic";
/// These start TLS within their protocol, and are tested against their servers.
const NEGOTIATED: &str = "mssql mysql postgresql";
/// These hand their metadata to the server, and have their own names for certificates.
const OPEN_ENDED: &str = "external";

/// Every other type, so that a new one is held to the rule.
fn plain(address: &str) -> Vec<Spec> {
    let exempt = [HOSTED, NEGOTIATED, OPEN_ENDED].join(" ");
    let mut specs = specs(address);
    specs.retain(|spec| !exempt.split(' ').any(|it| spec.kind.starts_with(it)));
    specs
}

#[tokio::test]
async fn no_type_speaks_in_the_clear_when_tls_is_asked_for() -> Result<()> {
    let authority = Authority::new("ours");
    let client = authority.issue("client");
    let ways: [&dyn Fn(Spec) -> Spec; 5] = [
        &|spec| spec.auth("ca", &authority.pem()),
        &|spec| spec.auth("cert", &client.cert).auth("key", &client.key),
        &|spec| spec.auth("tls", "enable"),
        &|spec| spec.with("tls", "enable"),
        &|spec| spec.with("enableTLS", "true"),
    ];
    let count = plain("").len();
    let cases = (0..count).flat_map(|index| (0..ways.len()).map(move |way| (index, way)));
    let faults = join_all(cases.map(async |(index, way)| {
        let (first, seen) = watch::channel(None);
        let listener = Server::tcp(move |mut stream| {
            let first = first.clone();
            async move {
                if let Ok(byte) = stream.read_u8().await {
                    first.send_replace(Some(byte));
                }
            }
        })
        .await;
        let spec = ways[way](plain(listener.address()).swap_remove(index));
        let kind = spec.kind;
        if let Some(refusal) = spec.refusal() {
            return (!refusal.contains(REFUSAL)).then(|| format!("{kind} {way}: {refusal}"));
        }
        let scaler = spec.scaler();
        let byte = wait::until(kind, PATIENCE, async || {
            ensure!(value(&*scaler).await.is_err());
            seen.borrow().ok_or_else(|| anyhow::anyhow!("no byte yet"))
        })
        .await;
        (byte.ok() != Some(TLS_HANDSHAKE)).then(|| format!("{kind} {way}: no TLS"))
    }));
    let faults: Vec<_> = faults.await.into_iter().flatten().collect();
    ensure!(faults.is_empty(), "{faults:#?}");
    Ok(())
}

#[test]
fn every_type_can_decline_tls_beside_a_leftover_certificate() {
    let authority = Authority::new("ours").pem();
    for spec in plain("127.0.0.1:1") {
        let spec = spec.auth("ca", &authority);
        let in_metadata = spec.clone().with("tls", "disable");
        assert_eq!(in_metadata.check(), [""; 0], "{}", spec.kind);
        assert_eq!(in_metadata.refusal(), None);
        assert_eq!(spec.auth("tls", "disable").refusal(), None);
    }
}

#[test]
fn admission_refuses_what_the_metadata_shows() {
    let of = |kind| {
        let mut specs = plain("127.0.0.1:1").into_iter();
        specs.find(|spec| spec.kind == kind).unwrap()
    };
    let rabbitmq = Spec::new("rabbitmq").and(&[("host", "amqp://127.0.0.1"), ("queueName", "q")]);
    let by_certificate = |kind| of(kind).with("authModes", "tls").auth("cert", "unseen");
    for (spec, cure) in [
        (by_certificate("prometheus"), "https:// in `serverAddress`"),
        (by_certificate("loki"), "https:// in `serverAddress`"),
        (by_certificate("metrics-api"), "https:// in `url`"),
        (
            of("pulsar").with("tls", "enable").auth("token", "unseen"),
            "https:// in `adminURL`",
        ),
        (of("temporal").with("tlsServerName", "a"), "give `ca`"),
        (of("redis-streams").with("tls", "enable"), "`enableTLS`"),
        (rabbitmq.with("tls", "enable"), "amqps://"),
    ] {
        let said = spec.check().concat();
        assert!(said.contains(REFUSAL) && said.contains(cure), "{said}");
    }
}

#[tokio::test]
async fn a_certificate_may_serve_the_token_endpoint_alone() -> Result<()> {
    let authority = Authority::new("ours");
    let config = authority.issue("127.0.0.1").server(None);
    let issuer = Server::start(Some(config), async |_| r#"{"access_token": "granted"}"#).await;
    let server = Server::fixed(SEVEN).await;
    let spec = Spec::prometheus(&server.url)
        .with("authModes", "oauth")
        .auth("oauthTokenURI", &issuer.url)
        .auth("clientID", "shoal")
        .auth("clientSecret", PASSWORD)
        .auth("ca", &authority.pem());
    assert_eq!(spec.value().await?, 7.0);
    spec.auth("oauthTokenURI", &server.url).refused(REFUSAL);
    Ok(())
}
