//! A client that outlasts the closing of an idle connection.

use http::Request;
use kube::{Client, client::Body};

/// Sends a request once more if it got no answer at all. The API server closes a connection after
/// as long an idle time as kube keeps it, so a request may go out on one that is closing.
pub fn resending(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let service = tower::service_fn(move |request: Request<Body>| {
        let client = client.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect_bytes().await?;
            let send = || client.send(Request::from_parts(head.clone(), body.clone().into()));
            match send().await {
                Err(_) => send().await,
                answer => answer,
            }
        }
    });
    Client::new(service, namespace)
}

#[cfg(test)]
mod tests {
    use std::{
        future::ready,
        io,
        sync::{
            Arc,
            atomic::{AtomicUsize, Ordering::SeqCst},
        },
    };

    use super::*;

    /// Posts through a connection that fails so many times, and then echoes.
    async fn post(failures: usize) -> kube::Result<String> {
        let calls = Arc::new(AtomicUsize::new(0));
        let echo = tower::service_fn(move |request: Request<Body>| {
            ready(match calls.fetch_add(1, SeqCst) < failures {
                true => Err(io::Error::from(io::ErrorKind::ConnectionReset)),
                false => Ok(http::Response::new(request.into_body())),
            })
        });
        let request = Request::post("/").body(b"whole".to_vec()).unwrap();
        let client = resending(Client::new(echo, "default"));
        client.request_text(request).await
    }

    #[tokio::test]
    async fn a_request_without_an_answer_is_sent_once_more_and_only_once() {
        assert_eq!(post(1).await.unwrap(), "whole");
        assert!(post(2).await.is_err());
    }
}
