//! TLS and SASL, against a real broker's listeners.

use std::time::Duration;

use axum::Json;
use serde_json::json;
use shoal_backend::ErrorKind;
use shoal_testbed::{
    Kafka,
    kafka::{Listener, PASSWORD, USER},
    wait::{self, PATIENCE},
};

use super::{
    counting, plaintext,
    relay::{Relay, SASL_AUTHENTICATE},
    trigger, with_topic,
};
use crate::{
    server::Server,
    spec::{Spec, value},
};

async fn fails(spec: Spec, kind: ErrorKind, words: &str) {
    let error = spec.error().await;
    let message = error.to_string();
    assert!(error.kind() == kind && message.contains(words), "{error:?}");
    assert!(!message.contains(PASSWORD) && !message.contains("hunter2"));
}

#[tokio::test]
async fn tls_verifies_the_broker_and_presents_a_client_certificate() {
    let kafka = with_topic("tls", &[7]).await;
    let ca = kafka.authority().certificate();
    let on = |listener| counting(&kafka.servers(listener), "tls").with("tls", "enable");
    assert_eq!(
        on(Listener::Tls).auth("ca", &ca).value().await.unwrap(),
        7.0
    );
    assert_eq!(
        on(Listener::Tls)
            .with("unsafeSsl", "true")
            .value()
            .await
            .unwrap(),
        7.0
    );
    fails(on(Listener::Tls), ErrorKind::Tls, "UnknownIssuer").await;

    let mutual = || on(Listener::MutualTls).auth("ca", &ca);
    let client = kafka.authority().client("worker", None).unwrap();
    let known = mutual()
        .auth("cert", &client.certificate)
        .auth("key", &client.key);
    assert_eq!(known.value().await.unwrap(), 7.0);
    // The broker's alert may be lost as it closes the connection.
    let kind = mutual().error().await.kind();
    assert!(
        matches!(kind, ErrorKind::Tls | ErrorKind::Connect),
        "{kind:?}"
    );
}

#[tokio::test]
async fn a_password_logs_in_by_plain_and_scram() {
    let kafka = with_topic("passwords", &[7]).await;
    for kind in ["kafka", "apache-kafka"] {
        let on = |listener| {
            trigger(kind, &kafka.servers(listener), "passwords")
                .with("offsetResetPolicy", "earliest")
        };
        for mechanism in ["plaintext", "scram_sha256", "scram_sha512"] {
            let with = |password| on(Listener::Sasl).login(mechanism, USER, password);
            assert_eq!(with(PASSWORD).value().await.unwrap(), 7.0, "{mechanism}");
            fails(with("hunter2"), ErrorKind::Auth, "refused the credentials").await;
        }
        let both = on(Listener::SaslTls)
            .auth("tls", "enable")
            .auth("ca", &kafka.authority().certificate())
            .login("scram_sha512", USER, PASSWORD);
        assert_eq!(both.value().await.unwrap(), 7.0);
        fails(
            both.auth("sasl", "plaintext"),
            ErrorKind::Auth,
            "offers only SCRAM-SHA-512",
        )
        .await;
    }
}

#[tokio::test]
async fn a_certificate_without_tls_is_refused_unless_tls_is_turned_off() {
    let kafka = with_topic("leftover", &[7]).await;
    let relay = Relay::to(&kafka.servers(Listener::Sasl)).await;
    let spec = counting(&relay.address, "leftover")
        .login("plaintext", USER, PASSWORD)
        .auth("ca", &kafka.authority().certificate());
    spec.refused("set `tls` to enable");
    assert_eq!(relay.accepted(), 0);
    assert_eq!(spec.with("tls", "disable").value().await.unwrap(), 7.0);
}

#[tokio::test]
async fn the_wrong_listener_gives_a_hint() {
    let kafka = Kafka::shared().await.unwrap();
    let on = |listener| counting(&kafka.servers(listener), "any");
    fails(
        on(Listener::Sasl),
        ErrorKind::Connect,
        "check `tls` and `sasl`",
    )
    .await;
    assert!(
        on(Listener::Tls)
            .error()
            .await
            .to_string()
            .contains("`tls`")
    );
    let open = || counting(&plaintext(kafka), "any");
    fails(open().with("tls", "enable"), ErrorKind::Tls, "TLS with").await;
    fails(
        open().login("plaintext", USER, PASSWORD),
        ErrorKind::Auth,
        "does not use SASL",
    )
    .await;
}

#[tokio::test]
async fn scram_distrusts_a_broker_that_asks_too_much_or_cannot_prove_itself() {
    let kafka = with_topic("scram", &[7]).await;
    let relay = Relay::to(&kafka.servers(Listener::Sasl)).await;
    let spec = || counting(&relay.address, "scram").login("scram_sha256", USER, PASSWORD);
    for (start, forged, words) in [
        ("r=", "r=a,s=YQ==,i=4000000000", "at most 100000 iterations"),
        ("v=", "v=YQ==", "did not prove"),
    ] {
        relay.tamper(SASL_AUTHENTICATE, move |body| {
            let text = 4 + i16::from_be_bytes([body[2], body[3]]).max(0) as usize;
            if body[text + 4..].starts_with(start.as_bytes()) {
                let size = (forged.len() as u32).to_be_bytes();
                *body = [&[0; 4], &size, forged.as_bytes(), &[0; 8]].concat();
            }
        });
        fails(spec(), ErrorKind::Auth, words).await;
    }
}

fn bearer(servers: &str, topic: &str, issuer: &Server) -> Spec {
    counting(servers, topic)
        .login("oauthbearer", "client", "hunter2")
        .auth("oauthTokenEndpointUri", &issuer.url)
        .auth("scopes", "read, describe")
        .auth("oauthExtensions", "logicalCluster=one,identityPoolId=two")
}

#[tokio::test]
async fn reads_go_on_while_oauth_sessions_expire() {
    let kafka = with_topic("tokens", &[7]).await;
    let issuer = Server::start(None, |asked| async move {
        assert!(asked.body().contains("scope=read+describe"));
        Json(json!({"access_token": Kafka::token(Duration::from_secs(6)), "expires_in": 2}))
    })
    .await;
    let relay = Relay::to(&kafka.servers(Listener::Sasl)).await;
    let scaler = bearer(&relay.address, "tokens", &issuer).scaler();
    // The third session starts after the first token has expired.
    wait::until("a third session", PATIENCE, async || {
        assert_eq!(value(&*scaler).await.unwrap(), 7.0);
        anyhow::ensure!(relay.accepted() >= 3);
        Ok(())
    })
    .await
    .unwrap();
}

#[tokio::test]
async fn a_token_that_is_refused_or_not_issued_is_an_error() {
    let servers = Kafka::shared().await.unwrap().servers(Listener::Sasl);
    let forger = Server::fixed(r#"{"access_token": "hunter2"}"#).await;
    fails(
        bearer(&servers, "any", &forger),
        ErrorKind::Auth,
        "refused the credentials",
    )
    .await;
    let refuser = Server::fixed(http::StatusCode::UNAUTHORIZED).await;
    fails(
        bearer(&servers, "any", &refuser),
        ErrorKind::Auth,
        "cannot get an OAuth token",
    )
    .await;
}
