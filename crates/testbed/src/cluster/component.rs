//! One running Shoal process, as seen from outside.

use std::net::SocketAddr;

use anyhow::{Context, Result};

use crate::{
    Metrics, Process, http,
    wait::{self, PATIENCE},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Operator,
    Adapter,
    Coordinator,
}

#[derive(Clone, Debug)]
pub struct Component {
    pub role: Role,
    pub process: Process,
    /// Serves `/metrics`, `/healthz` and `/readyz`.
    pub metrics_address: SocketAddr,
    /// An operator's gRPC service, the adapter's API, or a coordinator's webhook.
    pub address: Option<SocketAddr>,
}

impl Component {
    pub fn name(&self) -> &str {
        self.process.name()
    }

    /// The body of one of its plain HTTP pages, such as `/readyz`, if that answers with success.
    pub async fn get(&self, path: &str) -> Result<String> {
        http::get(&format!("http://{}{path}", self.metrics_address), &[]).await
    }

    pub async fn metrics(&self) -> Result<Metrics> {
        let page = self.get("/metrics").await;
        page.and_then(|page| page.parse())
            .with_context(|| format!("cannot read the metrics of {}", self.name()))
    }

    pub async fn wait_until_ready(&self) -> Result<()> {
        let what = format!("{} to be ready", self.name());
        let outcome = wait::until(what, PATIENCE, async || self.get("/readyz").await).await;
        outcome
            .map(drop)
            .map_err(|error| anyhow::anyhow!("{error}\nIts log ends:\n{}", self.process.log_tail()))
    }
}
