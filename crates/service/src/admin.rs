//! `/healthz`, `/readyz` and `/metrics`.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use futures::{StreamExt, stream};
use prometheus::TEXT_FORMAT;
use tokio_util::sync::CancellationToken;

/// Long enough that an ordinary start logs no complaint.
const READINESS_EVERY: Duration = Duration::from_secs(3);

pub(crate) fn routes(
    stopping: CancellationToken,
    ready: Arc<impl Fn() -> Result<(), String> + Send + Sync + 'static>,
) -> Router {
    let readyz = async move || match ready() {
        _ if stopping.is_cancelled() => (StatusCode::SERVICE_UNAVAILABLE, "shutting down".into()),
        Ok(()) => (StatusCode::OK, "ok".into()),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason),
    };
    Router::new()
        .route("/healthz", get(async || "ok"))
        .route("/readyz", get(readyz))
        .route("/metrics", get(metrics))
}

/// Logs each new reason for not being ready, since kubelet does not show a probe's answer.
pub(crate) async fn log_readiness(ready: impl Fn() -> Result<(), String>) {
    let mut last = Ok(());
    loop {
        crate::clock::next_tick(READINESS_EVERY).await;
        let now = ready();
        match &now {
            _ if now == last => {}
            Ok(()) => tracing::info!("ready"),
            Err(reason) => tracing::warn!("not ready: {reason}"),
        }
        last = now;
    }
}

async fn metrics() -> impl IntoResponse {
    // A large fleet has many series, and polls must not wait while they are written out.
    let render = || crate::metrics::render(crate::metrics::gather);
    match tokio::task::spawn_blocking(render).await {
        Ok(Ok(pieces)) => {
            let body = Body::from_stream(stream::iter(pieces).map(Ok::<_, Infallible>));
            Ok(([(CONTENT_TYPE, TEXT_FORMAT)], body))
        }
        _ => Err(StatusCode::INTERNAL_SERVER_ERROR),
    }
}
