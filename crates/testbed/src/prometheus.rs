//! A real Prometheus that scrapes gauges set from this process.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, ensure};
use axum::{Router, extract::State, routing::get};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    LoopbackServer, Process, Sandbox,
    cluster::{Component, NAMESPACE},
    http, tools,
    wait::{self, PATIENCE},
};

type Gauges = Arc<Mutex<BTreeMap<String, f64>>>;

pub struct Prometheus {
    url: String,
    gauges: Gauges,
    process: Process,
    _sandbox: Sandbox,
    _exporter: LoopbackServer,
}

impl Prometheus {
    /// Starts it, and waits for its first scrape.
    pub async fn start() -> Result<Self> {
        Self::scraping(&[]).await
    }

    /// Scrapes these too, with the labels that their pods would have.
    pub async fn scraping(components: &[Component]) -> Result<Self> {
        let mut command = tools::PROMETHEUS.command().await?;
        let gauges = Gauges::default();
        let routes = Router::new().route("/metrics", get(export));
        let exporter = LoopbackServer::start(routes.with_state(gauges.clone()))?;

        let sandbox = Sandbox::temporary()?;
        let address = sandbox.free_address()?;
        let target = |component: &Component| {
            let labels = json!({"namespace": NAMESPACE, "pod": component.name()});
            json!({"targets": [component.metrics_address], "labels": labels})
        };
        let config = json!({
            "global": {"scrape_interval": "500ms"},
            "scrape_configs": [{
                "job_name": "testbed",
                "static_configs": [{"targets": [exporter.address()]}],
            }, {
                "job_name": "shoal",
                "scrape_interval": "2s",
                "honor_labels": true,
                "static_configs": components.iter().map(target).collect::<Vec<_>>(),
            }],
        });
        command
            .arg(format!("--web.listen-address={address}"))
            .arg("--config.file")
            .arg(sandbox.write("prometheus.yml", config.to_string())?)
            .arg("--storage.tsdb.path")
            .arg(sandbox.state("data"));
        let process = sandbox.spawn("prometheus", &mut command)?;

        let url = format!("http://{address}");
        sandbox
            .supervise(wait_for(&url, r#"up{job="testbed"}"#, 1.0))
            .await?;
        Ok(Self {
            url,
            gauges,
            process,
            _sandbox: sandbox,
            _exporter: exporter,
        })
    }

    /// What a trigger's `serverAddress` should be.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn process(&self) -> &Process {
        &self.process
    }

    /// Sets a gauge, such as `jobs` or `jobs{queue="mail"}`, for the next scrape.
    ///
    /// # Panics
    /// If the metric's name is not valid, which would spoil the scrape of every other gauge.
    pub fn set(&self, series: &str, value: f64) {
        let name = series.split_once('{').map_or(series, |(name, _)| name);
        assert!(is_metric_name(name), "{name:?} is not a metric name");
        self.gauges.lock().insert(series.to_owned(), value);
    }

    /// Sets a gauge, and waits until queries see the value.
    pub async fn publish(&self, series: &str, value: f64) -> Result<()> {
        self.set(series, value);
        self.wait_for(series, value).await
    }

    /// Stops exporting a gauge, so that queries for it come back empty after the next scrape.
    pub fn remove(&self, series: &str) {
        self.gauges.lock().remove(series);
    }

    /// The value of each series that an instant query returns.
    pub async fn query(&self, query: &str) -> Result<Vec<f64>> {
        instant_query(&self.url, query).await
    }

    /// Waits until a query returns exactly this value.
    pub async fn wait_for(&self, query: &str, value: f64) -> Result<()> {
        wait_for(&self.url, query, value).await
    }
}

async fn export(State(gauges): State<Gauges>) -> String {
    let line = |(series, value)| format!("{series} {value}\n");
    gauges.lock().iter().map(line).collect()
}

fn is_metric_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == ':';
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(allowed)
}

async fn wait_for(url: &str, query: &str, value: f64) -> Result<()> {
    let what = format!("Prometheus to say that {query} is {value}");
    wait::until(what, PATIENCE, async || {
        let seen = instant_query(url, query).await?;
        let same = |seen: f64| seen == value || (seen.is_nan() && value.is_nan());
        ensure!(matches!(seen[..], [seen] if same(seen)), "{seen:?}");
        Ok(())
    })
    .await
}

pub(crate) async fn instant_query(url: &str, query: &str) -> Result<Vec<f64>> {
    let body = http::get(&format!("{url}/api/v1/query"), &[("query", query)]).await?;
    let reply: Value = serde_json::from_str(&body)?;
    let value = |series: &Value| series["value"][1].as_str()?.parse().ok();
    reply["data"]["result"]
        .as_array()
        .and_then(|vector| vector.iter().map(value).collect())
        .with_context(|| format!("not an instant vector: {body}"))
}
