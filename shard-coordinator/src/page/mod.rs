//! The live page: read-only HTML and SVG, with no script, for `kubectl port-forward`.

mod chart;
mod differences;
mod units;
mod view;

use std::{
    future::pending,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use axum::{
    Router,
    extract::{RawQuery, State},
    http::{
        HeaderMap, StatusCode,
        header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST},
        uri::Authority,
    },
    response::{Html, IntoResponse, Response},
    routing::get,
};
use shoal_service::Server;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::reports::ReportCollector;

const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Live page")]
pub struct PageArgs {
    /// The live page's port. It has no login, and so listens on 127.0.0.1 only
    #[arg(long, env = "SHOAL_PAGE_PORT", default_value_t = 8090)]
    page_port: u16,
}

/// Never returns. A port that is taken costs the page, and nothing else.
pub async fn serve(args: &PageArgs, collector: Arc<ReportCollector>) {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, args.page_port));
    let routes = Router::new().route("/", get(page)).with_state(collector);
    match Server::bind(address).await {
        Ok(server) => server.serve(routes, CancellationToken::new()).await,
        Err(error) => tracing::warn!("there is no live page: {error:#}"),
    }
    pending().await
}

async fn page(
    State(collector): State<Arc<ReportCollector>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Response {
    if !names_loopback(&headers) {
        return (StatusCode::FORBIDDEN, "open this page at localhost").into_response();
    }
    let is_paused = query.is_some_and(|query| query == "paused");
    let markup = view::page(&collector.reports(), Instant::now(), is_paused);
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, Html(markup.into_string())).into_response()
}

/// Otherwise a site could point its own name at 127.0.0.1, and read the page through the browser.
fn names_loopback(headers: &HeaderMap) -> bool {
    let host = headers.get(HOST).map(|h| Authority::try_from(h.as_bytes()));
    matches!(host, Some(Ok(host)) if matches!(host.host(), "localhost" | "127.0.0.1" | "[::1]"))
}
