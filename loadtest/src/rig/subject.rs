//! A process that is measured: through `/proc` if it runs on this machine, or else by its metrics.

use std::{str::FromStr, time::Duration};

use anyhow::{Context, Error, Result, ensure};
use procfs::process::Process;
use reqwest::Url;
use shoal_testbed::{Metrics, cluster::Component};

#[derive(Clone, Debug)]
pub struct Subject {
    pub name: String,
    pub role: Role,
    pid: Option<i32>,
    metrics: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Part of the installation, and so of its totals.
    Member,
    /// Measured beside the installation.
    Bystander,
}

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Anonymous resident memory. Without a pid, all resident memory.
    pub mib: f64,
    /// All resident memory, which includes program code.
    pub resident_mib: f64,
    pub cpu_seconds: f64,
    /// Another user's process does not show them.
    pub descriptors: Option<f64>,
}

impl Subject {
    pub fn is_local(&self) -> bool {
        self.pid.is_some()
    }

    pub async fn usage(&self) -> Result<Usage> {
        let usage = async {
            if let Some(pid) = self.pid {
                let process = Process::new(pid)?;
                let (stat, status) = (process.stat()?, process.status()?);
                let ticks = (stat.utime + stat.stime) as f64;
                return Ok(Usage {
                    mib: status.rssanon.context("it has ended")? as f64 / 1024.0,
                    resident_mib: status.vmrss.context("it has ended")? as f64 / 1024.0,
                    cpu_seconds: ticks / procfs::ticks_per_second() as f64,
                    descriptors: process.fd_count().ok().map(|count| count as f64),
                });
            }
            let metrics = self.metrics().await?.context("it has no metrics")?;
            let mib = metrics.total("process_resident_memory_bytes")? / f64::from(1 << 20);
            anyhow::Ok(Usage {
                mib,
                resident_mib: mib,
                cpu_seconds: metrics.total("process_cpu_seconds_total")?,
                descriptors: metrics.total("process_open_fds").ok(),
            })
        };
        let usage = usage.await;
        usage.with_context(|| format!("cannot measure {}", self.name))
    }

    /// `None` if it was given without their address.
    pub async fn metrics(&self) -> Result<Option<Metrics>> {
        let Some(url) = &self.metrics else {
            return Ok(None);
        };
        let read = async {
            let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
            let request = client.build()?.get(url).timeout(Duration::from_secs(60));
            let page = request.send().await?.error_for_status()?.text().await?;
            // A large fleet's page takes a while, which the run's own requests must not wait for.
            tokio::task::spawn_blocking(move || page.parse()).await?
        };
        let metrics = read.await.map(Some);
        metrics.with_context(|| format!("cannot read the metrics of {}", self.name))
    }
}

impl From<&Component> for Subject {
    fn from(component: &Component) -> Self {
        Self {
            name: component.name().into(),
            role: Role::Member,
            pid: Some(component.process.pid().cast_signed()),
            metrics: Some(format!("http://{}/metrics", component.metrics_address)),
        }
    }
}

impl FromStr for Subject {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const FORM: &str = "write NAME=PID, NAME=http://HOST:PORT/metrics, or both with a comma";
        let (name, places) = text.split_once('=').context(FORM)?;
        ensure!(!name.is_empty(), FORM);
        let mut subject = Self {
            name: name.into(),
            role: Role::Member,
            pid: None,
            metrics: None,
        };
        for place in places.splitn(2, ',') {
            match (place.parse(), Url::parse(place)) {
                (Ok(pid @ 1..), _) => subject.pid = Some(pid),
                (_, Ok(url)) if url.scheme() == "http" => subject.metrics = Some(url.into()),
                _ => anyhow::bail!(FORM),
            }
        }
        Ok(subject)
    }
}
