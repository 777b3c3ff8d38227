//! HTTP backends that misbehave.

use std::{convert::Infallible, future::pending};

use axum::{body::Body, response::Redirect};
use futures::stream;
use http::StatusCode;
use shoal_backend::{ErrorKind, stats::with_stats};
use tokio::net::TcpSocket;

use crate::{
    server::{Asked, Server},
    spec::{Spec, value},
};

async fn endless(status: StatusCode) -> Server {
    Server::start(None, move |_| async move {
        let chunk = Ok::<_, Infallible>(&[b' '; 8192][..]);
        (status, Body::from_stream(stream::repeat(chunk)))
    })
    .await
}

#[tokio::test]
async fn a_hang_before_or_within_the_body_times_out_and_frees_the_connection() {
    let silent = Server::start(None, |_| pending::<()>()).await;
    let stalled = Server::start(None, |_| async {
        Body::from_stream(stream::pending::<Result<String, Infallible>>())
    })
    .await;
    for server in [silent, stalled] {
        let scaler = Spec::prometheus(&server.url)
            .with("timeout", "200")
            .scaler();
        let (read, seen) = with_stats(value(&*scaler)).await;
        let error = read.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Timeout && error.to_string().contains("200ms"),
            "{error:?}"
        );
        assert_eq!(seen.http.len(), 1);
        server.until(|log| log.accepted == 1 && log.open == 0).await;
    }
}

#[tokio::test]
async fn an_endless_body_is_cut_off() {
    for (status, kind) in [
        (StatusCode::OK, ErrorKind::TooLarge),
        (StatusCode::BAD_GATEWAY, ErrorKind::Status(502)),
    ] {
        let server = endless(status).await;
        let scaler = Spec::prometheus(&server.url).scaler();
        assert_eq!(value(&*scaler).await.unwrap_err().kind(), kind);
        server.until(|log| log.open == 0).await;
    }
}

#[tokio::test]
async fn a_broken_conversation_is_an_error() {
    for bytes in [
        &b""[..],
        b"-ERR unknown command\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{}",
    ] {
        let server = Server::raw(bytes).await;
        assert_eq!(
            Spec::prometheus(&server.url).error().await.kind(),
            ErrorKind::Connect
        );
    }
}

#[tokio::test]
async fn a_redirect_loop_ends() {
    let server = Server::fixed(Redirect::temporary("/again")).await;
    let error = Spec::prometheus(&server.url).error().await;
    assert!(error.to_string().contains("more than 5 times"), "{error}");
}

#[tokio::test]
async fn a_refused_connection_names_the_cause_and_no_secret() {
    // Bound but not listening, so that nothing else can take the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let spec = Spec::prometheus(&format!("http://u:hunter2@{address}/hunter2?key=hunter2"));
    let (error, seen) = with_stats(spec.error()).await;
    let message = error.to_string();
    assert_eq!(
        (error.kind(), seen.http[0].status),
        (ErrorKind::Connect, None)
    );
    assert!(
        message.contains(&format!("{address} failed: Connection refused")),
        "{message}"
    );
    assert!(!message.contains("hunter2"), "{message}");
}

#[tokio::test]
async fn a_server_that_echoes_credentials_is_not_quoted() {
    for status in [StatusCode::OK, StatusCode::UNAUTHORIZED] {
        let server = Server::start(None, move |asked: Asked| async move {
            let header = asked.headers()["authorization"].to_str().unwrap();
            (
                status,
                format!(r#"{{"status":"error","errorType":"denied","error":"{header}"}}"#),
            )
        })
        .await;
        let spec = Spec::prometheus(&server.url)
            .with("authModes", "bearer")
            .auth("bearerToken", "hunter2");
        let error = spec.error().await;
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}

#[tokio::test]
async fn failed_reads_keep_their_connection() {
    let server = Server::fixed(StatusCode::NOT_FOUND).await;
    let scaler = Spec::prometheus(&server.url).scaler();
    for _ in 0..50 {
        assert_eq!(
            value(&*scaler).await.unwrap_err().kind(),
            ErrorKind::Status(404)
        );
    }
    // A request can start just before the last one's connection is back in the pool.
    assert!(server.log().accepted <= 2);
}
