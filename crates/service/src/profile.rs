//! Heap profiles on demand, in pprof's format.

use std::net::Ipv4Addr;

use anyhow::Context;
use axum::{Router, http::StatusCode, routing::get};
use jemalloc_pprof::PROF_CTL;
use tokio::task::spawn_blocking;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::Server;

/// Serves on loopback only, since there is no login, until the handle is dropped.
pub(crate) async fn serve(port: u16) -> anyhow::Result<AbortOnDropHandle<()>> {
    // jemalloc reads its settings before `main`, so no flag can turn sampling on.
    let profiler = PROF_CTL
        .clone()
        .context("--profiling-port needs the variable _RJEM_MALLOC_CONF=prof:true")?;
    let heap = async move || {
        let mut profiler = profiler.lock_owned().await;
        let dump = async { spawn_blocking(move || profiler.dump_pprof()).await? };
        dump.await.map_err(|error| {
            let message = format!("cannot take a heap profile: {error:#}");
            (StatusCode::INTERNAL_SERVER_ERROR, message)
        })
    };
    let routes = Router::new().route("/debug/pprof/heap", get(heap));
    let server = Server::bind((Ipv4Addr::LOCALHOST, port).into()).await?;
    let serving = server.serve(routes, CancellationToken::new());
    Ok(AbortOnDropHandle::new(tokio::spawn(serving)))
}
