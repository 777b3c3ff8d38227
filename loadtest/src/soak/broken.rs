//! Prometheus triggers whose every read fails, in five ways.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use anyhow::Result;
use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, Uri, Version},
    routing::get,
};
use serde_json::{Value, json};
use shoal_testbed::{Authority, LoopbackServer, workload::prometheus_trigger};
use tokio::net::TcpSocket;

use super::{Soak, authenticated};
use crate::report::Figure;

const HOST: &str = "prometheus.loadtest.invalid";
const QUERY: &str = "/api/v1/query";

/// Requests that the servers have seen.
#[derive(Default)]
struct Seen {
    missing: AtomicU64,
    /// Those of `missing` that came over HTTP/2 and named [`HOST`].
    renamed: AtomicU64,
    hung: AtomicU64,
    several: AtomicU64,
}

impl Soak<'_> {
    pub(super) async fn broken(&self) -> Result<()> {
        let (ip, seen) = (self.args.rig.backend_ip, Arc::new(Seen::default()));
        let (trusted, stranger) = (Authority::new("trusted")?, Authority::new("stranger")?);
        let serve = |authority, answer| {
            let routes = Router::new().route(QUERY, answer).with_state(seen.clone());
            LoopbackServer::start_tls(ip, authority, routes)
        };
        let servers = [
            serve(&trusted, get(missing))?,
            serve(&trusted, get(hang))?,
            serve(&trusted, get(several))?,
            serve(&stranger, get(async || Json(vector(1))))?,
        ];
        // Bound, so that nothing else takes the port, but never listening.
        let closed = TcpSocket::new_v4()?;
        closed.bind((ip, 0).into())?;
        let refusing = format!("https://{}", closed.local_addr()?);

        let workloads = self.workloads("broken").await?;
        let (group, root) = (&workloads.group, trusted.certificate());
        self.provide(group, "ca", &root).await?;
        let triggers = |index: usize| {
            let url = match index % 8 {
                way @ 1..4 => servers[way].url(),
                4 => refusing.clone(),
                _ => servers[0].url(),
            };
            let mut trigger = prometheus_trigger(&url, &group.name(index), 1.0);
            trigger["metadata"]["customHeaders"] = format!("Host={HOST}").into();
            vec![authenticated(trigger)]
        };
        self.populate(&workloads, self.objects, triggers).await?;

        // A read that hangs has its first error, and the series for that, only when it times out.
        let hung = async || Ok(seen.hung.load(Relaxed) as usize);
        let (journal, twice) = (&self.rig.journal, 2 * self.objects.div_ceil(8));
        journal.count_to("Requests hanging", twice, hung).await?;

        let all = [&seen.missing, &seen.hung, &seen.several];
        let requests = || all.iter().map(|count| count.load(Relaxed)).sum::<u64>();
        let start = requests();
        let advance = async |goal| self.reach(goal, || requests() - start).await;
        self.endure(advance).await?;

        for (name, count) in [
            ("404s over HTTP/2 with another Host", &seen.renamed),
            ("Requests left hanging", &seen.hung),
            ("Replies of several series", &seen.several),
        ] {
            journal.record(Figure::count(name, count.load(Relaxed) as usize).at_least(1.0));
        }
        let woken = workloads.awake();
        journal.record(Figure::count("Workloads woken without cause", woken).at_most(0.0));
        Ok(())
    }
}

async fn missing(State(seen): State<Arc<Seen>>, version: Version, uri: Uri) -> StatusCode {
    seen.missing.fetch_add(1, Relaxed);
    let is_renamed = version == Version::HTTP_2 && uri.host() == Some(HOST);
    seen.renamed.fetch_add(is_renamed.into(), Relaxed);
    StatusCode::NOT_FOUND
}

async fn hang(State(seen): State<Arc<Seen>>) {
    seen.hung.fetch_add(1, Relaxed);
    pending().await
}

async fn several(State(seen): State<Arc<Seen>>) -> Json<Value> {
    seen.several.fetch_add(1, Relaxed);
    Json(vector(3))
}

/// Its values would wake a workload that believed them.
fn vector(series: usize) -> Value {
    let one = |number: usize| json!({"metric": {"pod": number.to_string()}, "value": [0, "1"]});
    let result: Value = (0..series).map(one).collect();
    json!({"status": "success", "data": {"resultType": "vector", "result": result}})
}
