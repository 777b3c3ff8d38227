//! A local server that answers as Loki's HTTP API does.

use anyhow::Result;
use http::StatusCode;
use serde_json::json;
use shoal_backend::ErrorKind;

use super::{PASSWORD, WRONG};
use crate::{
    authority::Authority,
    server::{Asked, Server},
    spec::Spec,
};

async fn loki(asked: Asked) -> (StatusCode, String) {
    let header = |name| {
        asked
            .headers()
            .get(name)
            .and_then(|text| text.to_str().ok())
    };
    if header("authorization") != Some(&format!("Bearer {PASSWORD}")) {
        return (StatusCode::UNAUTHORIZED, format!("bad token {WRONG}"));
    } else if header("x-scope-orgid") != Some("shop") {
        return (StatusCode::UNAUTHORIZED, "no org id".into());
    } else if asked.uri().path() != "/loki/api/v1/query" {
        return (StatusCode::NOT_FOUND, "404 page not found".into());
    }
    let series = |value| json!({"metric": {}, "value": [1.5, value]});
    let mut pairs = url::form_urlencoded::parse(asked.uri().query().unwrap().as_bytes());
    let (kind, result) = match &*pairs.find(|(name, _)| name == "query").unwrap().1 {
        r#"sum(rate({app="a&b"}[1m]))"# => ("vector", json!([series("2.5")])),
        "none" => ("vector", json!([])),
        "several" => ("vector", json!([series("1"), series("2")])),
        "lines" => ("streams", json!([{"stream": {}, "values": [["1", "7"]]}])),
        "no lines" => ("streams", json!([])),
        _ => {
            return (
                StatusCode::BAD_REQUEST,
                "parse error at line 1, col 1".into(),
            );
        }
    };
    let data = json!({"resultType": kind, "result": result, "stats": {}});
    (
        StatusCode::OK,
        json!({"status": "success", "data": data}).to_string(),
    )
}

fn rate(address: &str) -> Spec {
    Spec::new("loki").auth("bearerToken", PASSWORD).and(&[
        ("serverAddress", address),
        ("query", r#"sum(rate({app="a&b"}[1m]))"#),
        ("threshold", "4"),
        ("tenantName", "shop"),
        ("authModes", "bearer"),
    ])
}

#[tokio::test]
async fn loki_gives_one_series_value_or_says_why_not() -> Result<()> {
    let server = Server::start(None, loki).await;
    for path in ["", "/", "/loki", "/loki/api/v1/query"] {
        rate(&format!("{}{path}", server.url))
            .reports("loki", 4.0, 2.5, true)
            .await?;
    }
    let query = |text| rate(&server.url).with("query", text);
    assert_eq!(query("none").value().await?, 0.0);
    assert_eq!(
        query("none")
            .with("ignoreNullValues", "false")
            .fails("")
            .await?,
        ErrorKind::Empty
    );
    query("several").fails("series").await?;
    query("lines").fails("log lines").await?;
    query("no lines").fails("log lines").await?;
    query("{").fails("parse error at line 1").await?;
    rate(&server.url)
        .auth("bearerToken", WRONG)
        .fails("401")
        .await?;

    let authority = Authority::new("loki");
    let server = Server::start(Some(authority.issue("127.0.0.1").server(None)), loki).await;
    rate(&server.url).verifies(&authority.pem(), 2.5).await
}
