//! A tenant's workloads on the node.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use k8s_openapi::api::{apps::v1::Deployment, batch::v1::Job};
use serde_json::{Value, json};
use shoal_testbed::{
    CountingBackend,
    node::{ADDRESS, IDLE_IMAGE, Node},
    wait::{self, PATIENCE},
    workload::{Namespace, prometheus_trigger},
};

use crate::terminal::Terminal;

pub const NAMESPACE: &str = "shop";

/// Objects whose value never changes. Each has its own, and each asks for two replicas.
pub fn steady() -> impl Iterator<Item = (String, u32)> {
    (11..=20).map(|value| (format!("steady-{value}"), value))
}

pub struct Shop {
    pub namespace: Namespace,
    backend: CountingBackend,
}

fn trigger(query: &str) -> Value {
    prometheus_trigger("http://backend.shop.svc.cluster.local", query, 10.0)
}

fn spec(name: &str) -> Value {
    json!({"pollingInterval": 2, "cooldownPeriod": 2, "triggers": [trigger(name)]})
}

impl Shop {
    /// Makes workloads that should never be scaled: the steady ones, and some that are idle at zero.
    pub async fn open(node: &Node) -> Result<Self> {
        let shop = Self {
            namespace: Namespace::create(node.control_plane().client()?, NAMESPACE).await?,
            backend: CountingBackend::start_at(ADDRESS)?,
        };
        let namespace = &shop.namespace;
        node.expose(namespace, "backend", shop.backend.address())
            .await?;
        let idle = (0..5).map(|index| (format!("idle-{index}"), 0));
        for (name, value) in steady().chain(idle) {
            shop.backend.set(&name, value.into());
            // Their pods stay Pending, which costs the machine nothing.
            let pod = json!({"schedulerName": "nobody"});
            shop.deployment(&name, value.div_ceil(10), pod).await?;
            let mut spec = spec(&name);
            // Which takes a finalizer.
            spec["advanced"] = json!({"restoreToOriginalReplicaCount": value % 2 == 1});
            namespace.scaled_object(&name, spec).await?;
        }
        for (name, _) in steady() {
            namespace
                .wait_for_condition(&name, "Active", "True")
                .await?;
        }
        Ok(shop)
    }

    async fn deployment(&self, name: &str, replicas: u32, mut pod: Value) -> Result<()> {
        pod["containers"] = json!([{"name": "app", "image": IDLE_IMAGE}]);
        pod["terminationGracePeriodSeconds"] = 0.into();
        let deployment = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name},
            "spec": {
                "replicas": replicas,
                "selector": {"matchLabels": {"app": name}},
                "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
            },
        });
        self.namespace.apply(deployment).await.map(drop)
    }

    pub async fn scale_from_zero_and_back(&self) -> Result<()> {
        self.deployment("web", 0, json!({})).await?;
        self.namespace.scaled_object("web", spec("web")).await?;
        for pods in [3, 0] {
            self.backend.set("web", f64::from(10 * pods));
            wait::until(format!("{pods} ready pods"), PATIENCE, async || {
                let web = self.namespace.api::<Deployment>().get("web").await?;
                let status = web.status.unwrap_or_default();
                let counts = [status.replicas, status.ready_replicas];
                ensure!(counts.map(|n| n.unwrap_or(0)) == [pods; 2], "{counts:?}");
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    pub async fn run_jobs_to_completion(&self) -> Result<()> {
        self.backend.set("orders", 20.0);
        let work = json!({"name": "work", "image": IDLE_IMAGE, "command": ["sleep", "5"]});
        let scaled_job = json!({
            "apiVersion": "keda.sh/v1alpha1",
            "kind": "ScaledJob",
            "metadata": {"name": "orders"},
            "spec": {
                "pollingInterval": 2,
                "jobTargetRef": {"template": {"spec": {"containers": [work]}}},
                "triggers": [trigger("orders")],
            },
        });
        self.namespace.apply(scaled_job).await?;
        wait::until("two Jobs to complete", PATIENCE, async || {
            let jobs = self
                .namespace
                .api::<Job>()
                .list(&Default::default())
                .await?;
            if !jobs.items.is_empty() {
                self.backend.set("orders", 0.0);
            }
            let succeeded = jobs.into_iter().map(|job| job.status?.succeeded);
            let succeeded: Vec<_> = succeeded.collect();
            ensure!(succeeded == [Some(1); 2], "{succeeded:?}");
            Ok(())
        })
        .await
    }

    /// Any scaling raises a Deployment's generation, however briefly it lasts.
    pub async fn generations(&self) -> Result<BTreeMap<String, i64>> {
        let deployments = self.namespace.api::<Deployment>();
        let all = deployments.list_metadata(&Default::default()).await?;
        let all = all.into_iter().map(|deployment| deployment.metadata);
        Ok(all.filter_map(|it| it.name.zip(it.generation)).collect())
    }
}

/// The uid of everything that Shoal looks after.
pub async fn inventory(terminal: &Terminal) -> Result<String> {
    let kinds = "scaledobjects,scaledjobs,hpa,jobs";
    let columns = "custom-columns=:.kind,:.metadata.name,:.metadata.uid";
    let command = format!("kubectl get {kinds} --namespace {NAMESPACE} --output {columns}");
    terminal.run(&command).await
}
