//! A namespace and a backend for one test, and what a person would do there with `kubectl`.

mod actions;
mod cases;
mod checks;
mod trail;

use std::ops::Deref;

use anyhow::Result;
use k8s_openapi::api::core::v1;
use kube::Api;
use shoal_testbed::{
    Cluster, CountingBackend, Google, MetricsApi,
    cluster::{Extras, Options},
    workload::Namespace,
};
use tokio::sync::OnceCell;

pub use self::{
    actions::{scale_down_after, with, with_bearer},
    cases::{all_of, each, in_both_modes},
    checks::{assert_says, metric_path, until, value_of, wait_for_field},
    trail::Trail,
};

pub const MODES: [&str; 2] = ["hpa", "direct"];

/// The cluster of the tests that leave its processes alone.
pub struct Shared {
    pub cluster: Cluster,
    pub google: Google,
    pub metrics_api: MetricsApi,
}

pub async fn shared() -> Result<&'static Shared> {
    static SHARED: OnceCell<Shared> = OnceCell::const_new();
    let start = async || {
        let google = Google::start()?;
        let operator = Extras::default()
            .env("SHOAL_GCP_MONITORING_URL", google.monitoring_url())
            .env("GCE_METADATA_HOST", google.metadata_host())
            // As the testbed's HPA controller has them.
            .env("SHOAL_DIRECT_SYNC_PERIOD", "2s")
            .env("SHOAL_DIRECT_DOWNSCALE_STABILIZATION", "5s");
        let cluster = Cluster::start(options(2, operator)).await?;
        let metrics_api = MetricsApi::start(cluster.control_plane()).await?;
        Ok(Shared {
            cluster,
            google,
            metrics_api,
        })
    };
    SHARED.get_or_try_init(start).await
}

/// Without the webhook, so that the shards meet all that it would have refused.
pub fn options(shards: usize, operator: Extras) -> Options {
    Options {
        shards,
        operator,
        audit_log: true,
        webhook: false,
        ..Options::default()
    }
}

/// Runs `test` in a namespace of the shared cluster, and then clears that away.
pub async fn play(name: &str, test: impl AsyncFnOnce(&Scene) -> Result<()>) -> Result<()> {
    let scene = Scene::new(&shared().await?.cluster, name).await?;
    test(&scene).await?;
    Api::<v1::Namespace>::all(scene.cluster.client()?)
        .delete(name, &Default::default())
        .await?;
    Ok(())
}

pub struct Scene<'a> {
    pub cluster: &'a Cluster,
    pub backend: CountingBackend,
    namespace: Namespace,
}

impl Deref for Scene<'_> {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

impl<'a> Scene<'a> {
    pub async fn new(cluster: &'a Cluster, name: &str) -> Result<Self> {
        Ok(Self {
            namespace: cluster.namespace(name).await?,
            backend: CountingBackend::start()?,
            cluster,
        })
    }
}
