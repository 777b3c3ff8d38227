//! The ways in which an HTTP trigger proves who it is, and where its credentials may go.

use axum::response::Redirect;
use futures::future::join_all;
use http::StatusCode;
use shoal_backend::{ErrorKind, OAuth2};

use crate::{
    server::{Asked, SEVEN, Server},
    spec::{Spec, value},
};

const TOKEN: &str = r#"{"access_token":"issued","token_type":"Bearer","expires_in":"3600"}"#;

fn oauth(backend: &Server, issuer: &Server, secret: &str) -> Spec {
    let mut spec = Spec::prometheus(&backend.url).with("authModes", "oauth");
    spec.credentials.oauth2 = Some(OAuth2 {
        token_url: format!("{}/token", issuer.url),
        client_id: "id".into(),
        client_secret: secret.into(),
        scopes: vec!["read".into(), "list".into()],
        token_url_params: [("audience".into(), "a&b".into())].into(),
    });
    spec
}

#[tokio::test]
async fn each_mode_sends_its_header() {
    let server = Server::fixed(SEVEN).await;
    let mode = |modes| Spec::prometheus(&server.url).with("authModes", modes);
    let custom = |modes| {
        mode(modes)
            .auth("customAuthHeader", "X-Auth")
            .auth("customAuthValue", "v")
    };
    for (spec, name, expected) in [
        (
            mode("bearer").auth("bearerToken", "t\n"),
            "authorization",
            "Bearer t",
        ),
        (
            mode("").auth("authMode", "Bearer").auth("token", "t"),
            "authorization",
            "Bearer t",
        ),
        (
            mode("basic").auth("username", "u").auth("password", "p@"),
            "authorization",
            "Basic dTpwQA==",
        ),
        (
            mode("basic").auth("username", "u"),
            "authorization",
            "Basic dTo=",
        ),
        (
            Spec::prometheus(&server.url.replace("//", "//u:p%40@")),
            "authorization",
            "Basic dTpwQA==",
        ),
        (custom("custom"), "x-auth", "v"),
        (custom("custom, basic").auth("username", "u"), "x-auth", "v"),
        (mode("apiKey").auth("apiKey", "k"), "x-api-key", "k"),
    ] {
        spec.value().await.unwrap();
        assert_eq!(server.last().headers()[name], expected);
    }
    mode("apiKey")
        .auth("apiKey", "k&")
        .with("method", "query")
        .value()
        .await
        .unwrap();
    assert!(server.last().uri().to_string().ends_with("&api_key=k%26"));
}

#[tokio::test]
async fn credentials_without_a_mode_are_not_sent_and_get_a_warning() {
    let server = Server::fixed(SEVEN).await;
    let spec = Spec::prometheus(&server.url).auth("bearerToken", "t");
    spec.value().await.unwrap();
    assert!(!server.last().headers().contains_key("authorization"));
    assert_eq!(
        spec.built().warnings,
        ["`bearerToken` has no effect unless `authModes` has bearer"]
    );
}

#[test]
fn a_mode_names_what_it_lacks() {
    let mode = |modes| Spec::prometheus("http://127.0.0.1").with("authModes", modes);
    mode("bearer").refused("`bearerToken` is missing");
    mode("tls").auth("cert", "x").refused("`key` is missing");
    mode("oauth").refused("`oauthTokenURI` is missing");
    mode("bearer,basic").refused("only one of");
    mode("magic").refused("must be one of `bearer`");
    let message = mode("bearer")
        .auth("bearerToken", "hunter2\nx")
        .refused("`bearerToken` must hold no line break");
    assert!(!message.contains("hunter2"));
}

#[tokio::test]
async fn one_token_serves_every_trigger_with_the_same_grant() {
    let (backend, issuer) = (Server::fixed(SEVEN).await, Server::fixed(TOKEN).await);
    let tenant = |n| oauth(&backend, &issuer, "s/").with("customHeaders", &format!("X-Tenant={n}"));
    let scalers: Vec<_> = (0..20).map(|n| tenant(n).scaler()).collect();
    for read in join_all(scalers.iter().map(|scaler| value(&**scaler))).await {
        assert_eq!(read.unwrap(), 7.0);
    }
    assert_eq!(backend.last().headers()["authorization"], "Bearer issued");
    assert_eq!(issuer.log().requests.len(), 1);
    assert_eq!(
        issuer.last().headers()["authorization"],
        "Basic aWQ6cyUyRg=="
    );
    assert_eq!(
        issuer.last().body(),
        "grant_type=client_credentials&audience=a%26b&scope=read+list"
    );

    oauth(&backend, &issuer, "another").value().await.unwrap();
    assert_eq!(issuer.log().requests.len(), 2);
}

#[tokio::test]
async fn an_issuer_may_want_the_login_in_the_form() {
    let backend = Server::fixed(SEVEN).await;
    let issuer = Server::start(None, |asked: Asked| async move {
        let in_form = asked.body().ends_with("&client_id=id&client_secret=s");
        in_form.then_some(TOKEN).ok_or(StatusCode::UNAUTHORIZED)
    })
    .await;
    assert_eq!(oauth(&backend, &issuer, "s").value().await.unwrap(), 7.0);
}

#[tokio::test]
async fn a_refused_grant_is_named_and_not_retried_by_every_read() {
    let refusal = r#"{"error":"invalid_client","error_description":"hunter2 is wrong"}"#;
    let backend = Server::fixed(SEVEN).await;
    let issuer = Server::fixed((StatusCode::UNAUTHORIZED, refusal)).await;
    let scaler = oauth(&backend, &issuer, "hunter2").scaler();
    for _ in 0..50 {
        let error = value(&*scaler).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Auth);
        assert!(
            error
                .to_string()
                .ends_with("401 Unauthorized: invalid_client"),
            "{error}"
        );
    }
    assert!(issuer.log().requests.len() < 20);
    assert!(backend.log().requests.is_empty());
}

#[tokio::test]
async fn credentials_follow_a_redirect_within_their_server() {
    let server = Server::start(None, |asked: Asked| async move {
        (asked.uri() == "/moved")
            .then_some(SEVEN)
            .ok_or(Redirect::temporary("/moved"))
    })
    .await;
    let spec = Spec::prometheus(&server.url)
        .with("authModes", "bearer")
        .auth("bearerToken", "t");
    assert_eq!(spec.value().await.unwrap(), 7.0);
    assert_eq!(server.last().headers()["authorization"], "Bearer t");
}

#[tokio::test]
async fn only_a_request_without_credentials_follows_a_redirect_to_another_server() {
    let other = Server::fixed(SEVEN).await;
    let server = Server::fixed(Redirect::temporary(&other.url)).await;
    let plain = || Spec::prometheus(&server.url);
    for spec in [
        plain().with("authModes", "bearer").auth("bearerToken", "t"),
        plain().with("customHeaders", "X-Key=k"),
        oauth(&server, &server, "s"),
    ] {
        let error = spec.error().await;
        assert!(error.to_string().contains("redirects to"), "{error}");
    }
    assert_eq!(other.log().accepted, 0);
    assert_eq!(plain().value().await.unwrap(), 7.0);
}
