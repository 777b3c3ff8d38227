//! Each vendor's way of saying that a rate limit is reached.

use anyhow::Result;
use axum::response::IntoResponse;
use http::StatusCode;
use shoal_backend::ErrorKind;

use super::serve;
use crate::{gcp_pubsub::skip, spec::value, unreachable::specs};

#[tokio::test]
async fn a_limit_pauses_all_of_an_accounts_triggers_for_as_long_as_was_asked() -> Result<()> {
    let in_an_hour = (jiff::Timestamp::now().as_second() + 3000).to_string();
    let used_up = |reset: &str| {
        [
            ("x-ratelimit-remaining", "0".to_owned()),
            ("x-ratelimit-reset", reset.into()),
        ]
    };
    let wait = |seconds: &str| {
        [
            ("retry-after", seconds.to_owned()),
            ("server", "any".into()),
        ]
    };
    for (kind, status, headers, body, seconds) in [
        (
            "aws-sqs-queue",
            400,
            wait("200"),
            r#"{"__type": "a#ThrottlingException"}"#,
            200,
        ),
        (
            "aws-kinesis-stream",
            400,
            wait("soon"),
            r#"{"__type": "LimitExceededException"}"#,
            0,
        ),
        (
            "aws-cloudwatch",
            400,
            wait("soon"),
            "<E><Code>Throttling</Code></E>",
            0,
        ),
        (
            "azure-queue",
            503,
            wait("soon"),
            "<Error><Code>ServerBusy</Code></Error>",
            0,
        ),
        ("azure-pipelines", 429, wait("200"), "", 200),
        ("azure-monitor", 429, wait("200"), "", 200),
        ("datadog", 429, used_up("900"), "", 900),
        ("github-runner", 403, used_up(&in_an_hour), "", 3000),
        (
            "github-runner",
            403,
            wait("soon"),
            r#"{"message": "You have exceeded a secondary rate limit"}"#,
            0,
        ),
        ("new-relic", 429, wait("200"), "", 200),
    ] {
        let server = serve(move |_| {
            (StatusCode::from_u16(status).unwrap(), headers.clone(), body).into_response()
        })
        .await;
        let spec = specs(server.address())
            .into_iter()
            .find(|spec| spec.kind == kind)
            .unwrap();
        let (first, second) = (spec.scaler(), spec.namespace("blog").scaler());
        assert_eq!(
            value(&*first).await.unwrap_err().kind(),
            ErrorKind::Status(429),
            "{kind}"
        );
        if seconds > 0 {
            skip(seconds - 100).await;
            assert_eq!(
                value(&*second).await.unwrap_err().kind(),
                ErrorKind::Status(429)
            );
            assert_eq!(server.log().requests.len(), 1, "{kind}");
        }
        skip(101).await;
        value(&*second).await.unwrap_err();
        assert_eq!(server.log().requests.len(), 2, "{kind}");
    }
    Ok(())
}

#[tokio::test]
async fn one_clients_limit_at_an_issuer_holds_up_no_other_client() -> Result<()> {
    let server = serve(|_| (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "200")])).await;
    let spec = specs(server.address())
        .into_iter()
        .find(|spec| spec.kind == "azure-monitor")
        .unwrap();
    let scalers = [
        spec.scaler(),
        spec.with("activeDirectoryClientId", "other").scaler(),
    ];
    for scaler in &scalers {
        value(&**scaler).await.unwrap_err();
    }
    assert_eq!(server.log().requests.len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_call_that_azure_devops_only_delayed_causes_no_pause() -> Result<()> {
    let headers = [
        ("x-ratelimit-remaining", "0"),
        ("x-ratelimit-reset", "300"),
        ("x-ratelimit-delay", "0.1"),
    ];
    let server = serve(move |_| (headers, r#"{"value": []}"#)).await;
    let spec = specs(server.address())
        .into_iter()
        .find(|spec| spec.kind == "azure-pipelines")
        .unwrap();
    let scaler = spec.scaler();
    assert_eq!([value(&*scaler).await?, value(&*scaler).await?], [0.0; 2]);
    Ok(())
}
