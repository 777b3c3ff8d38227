//! Cron triggers are read through the adapter without pause, and some requests are given up.

use std::{
    cell::{Cell, RefCell},
    convert::Infallible,
    time::Duration,
};

use anyhow::{Context, Result};
use futures::future::select_all;
use serde_json::json;
use shoal_testbed::{Cluster, control_plane::FRONT_PROXY_NAME};
use tokio::{task::yield_now, time::sleep};

use super::Soak;
use crate::{
    report::Figure,
    rig::{Group, Kind, alongside},
};

const OBJECTS: usize = 50;
const READERS: usize = 8;
/// One request in this many is cancelled.
const CANCEL_EVERY: usize = 10;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Tally {
    answered: Cell<u64>,
    cancelled: Cell<usize>,
    failed: Cell<usize>,
    last_failure: RefCell<String>,
}

impl Soak<'_> {
    pub(super) async fn cron(&self) -> Result<()> {
        let (workloads, size) = (self.workloads("cron").await?, self.objects.min(OBJECTS));
        let window = |start, end| {
            let metadata = json!({"timezone": "Europe/Paris", "start": start, "end": end, "desiredReplicas": "1"});
            json!({"type": "cron", "metadata": metadata})
        };
        let (midnight, noon) = ("0 0 * * *", "0 12 * * *");
        let triggers = |_| vec![window(midnight, noon), window(noon, midnight)];
        self.populate(&workloads, size, triggers).await?;
        workloads.await_awake(size).await?;

        let group = &workloads.group;
        let metrics = metric_names(group).await?;
        let direct = self.rig.local.as_ref().map(Direct::to).transpose()?;
        let ask = async || {
            let (index, metric) = (fastrand::usize(..size), &metrics[fastrand::usize(..2)]);
            match &direct {
                Some(direct) => direct.ask(&group.metric_path(index, metric)).await,
                None => group.metric(index, metric).await,
            }
        };
        // Cancelling the request that makes the connection would fail all that wait for it.
        ask().await?;
        let tally = Tally::default();
        let readers = select_all((0..READERS).map(|_| Box::pin(tally.read(&ask))));
        let advance = async |goal| self.reach(goal, || tally.answered.get()).await;
        alongside(async { readers.await.0 }, self.endure(advance)).await?;

        let journal = &self.rig.journal;
        journal.record(Figure::count("Requests cancelled", tally.cancelled.get()).at_least(1.0));
        journal.record(
            Figure::count("Requests that failed", tally.failed.get())
                .at_most(0.0)
                .note(tally.last_failure.take()),
        );
        Ok(())
    }
}

async fn metric_names(group: &Group) -> Result<[String; 2]> {
    let kind = Kind::HorizontalPodAutoscaler;
    let hpa = group.api(kind, 0).get(&group.name_of(kind, 0)).await?;
    let name = |position: usize| {
        let name = hpa.data["spec"]["metrics"][position]["external"]["metric"]["name"].as_str();
        name.map(String::from).context("the HPA lacks a metric")
    };
    Ok([name(0)?, name(1)?])
}

impl Tally {
    async fn read(&self, ask: &impl AsyncFn() -> Result<f64>) -> Result<Infallible> {
        loop {
            // Turns of the runtime, since a timer is coarser than a whole request.
            let impatience = async {
                for _ in 0..fastrand::usize(2..12) {
                    yield_now().await;
                }
            };
            let outcome = tokio::select! {
                outcome = ask() => outcome,
                () = impatience, if fastrand::usize(..CANCEL_EVERY) == 0 => {
                    self.cancelled.update(|count| count + 1);
                    continue;
                }
            };
            match outcome {
                Ok(_) => self.answered.update(|count| count + 1),
                Err(error) => {
                    self.failed.update(|count| count + 1);
                    self.last_failure.replace(format!("{error:#}"));
                    sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        }
    }
}

/// Calls the local adapter as the API server does: over HTTP/2, with the front proxy's certificate.
struct Direct {
    client: reqwest::Client,
    origin: String,
}

impl Direct {
    fn to(cluster: &Cluster) -> Result<Self> {
        let address = cluster.component("adapter")?.address;
        let proxy = &cluster.control_plane().authorities().front_proxy;
        let identity = proxy.client(FRONT_PROXY_NAME, None)?.pem();
        let root = cluster.authority().certificate();
        let client = reqwest::Client::builder()
            .no_proxy()
            .http2_prior_knowledge()
            .timeout(Duration::from_secs(60))
            .tls_certs_only([reqwest::Certificate::from_pem(root.as_bytes())?])
            .identity(reqwest::Identity::from_pem(identity.as_bytes())?);
        Ok(Self {
            client: client.build()?,
            origin: format!("https://{}", address.context("the adapter has no address")?),
        })
    }

    async fn ask(&self, path: &str) -> Result<f64> {
        let request = self.client.get(format!("{}{path}", self.origin));
        let request = request.header("X-Remote-User", "system:kube-controller-manager");
        let request = request.header("X-Remote-Group", "system:masters");
        Group::value_in(&request.send().await?.error_for_status()?.json().await?)
    }
}
