//! `demo`: one workload's way from zero and back, through the loss of its shard, narrated.

use std::{convert::Infallible, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::json;
use shoal_testbed::{
    Cluster, Prometheus,
    cluster::{Component, Options, Role},
    wait::{self, PATIENCE},
    workload::{Namespace, prometheus_trigger},
};

use crate::narrator::Narrator;

const SHARDS: usize = 3;
const WORKLOAD: &str = "checkout";
const QUEUE: &str = "orders_waiting";
const ORDERS_PER_REPLICA: f64 = 10.0;
const COOLDOWN_SECONDS: u32 = 10;
/// Other objects, half of them busy, so that every shard has work.
const NEIGHBOURS: usize = 47;

#[derive(clap::Args)]
pub struct Args {
    /// Keep the logs in this folder, instead of a temporary one
    #[arg(long)]
    dir: Option<PathBuf>,
}

pub async fn run(args: Args) -> Result<()> {
    let narrator = Narrator::start();
    narrator.step(format!(
        "Starting Kubernetes' control plane, Prometheus, and Shoal with {SHARDS} shards."
    ));
    let options = Options {
        dir: args.dir,
        shards: SHARDS,
        ..Options::default()
    };
    let (cluster, prometheus) = tokio::try_join!(Cluster::start(options), Prometheus::start())?;
    narrator.saw("All are ready. There is no node, so replicas are asked for but never run.");
    narrator.saw(format!("Watch the shards at {}", cluster.page_url()));

    let demo = Demo {
        shop: cluster.namespace("shop").await?,
        narrator,
        cluster,
        prometheus,
    };
    demo.cluster.sandbox().supervise(demo.play()).await?;
    demo.narrator.step("Every step passed. Stopping.");
    demo.cluster.stop().await;
    Ok(())
}

struct Demo {
    narrator: Narrator,
    cluster: Cluster,
    prometheus: Prometheus,
    shop: Namespace,
}

impl Demo {
    async fn play(&self) -> Result<()> {
        self.create_objects().await?;

        self.narrator.step("5 orders arrive.");
        self.scale(5.0, 1).await?;
        self.narrator
            .saw(format!("Shoal woke {WORKLOAD}: 0 → 1 replica."));

        self.narrator.step("The queue grows to 40 orders.");
        self.scale(40.0, 4).await?;
        self.narrator
            .saw("Kubernetes' HPA read that from Shoal: 1 → 4 replicas.");

        let heir = self.kill_owner(4).await?;

        self.narrator.step("The queue grows to 60 orders.");
        self.scale(60.0, 6).await?;
        self.narrator
            .saw(format!("{} answered the HPA: 4 → 6 replicas.", heir.name()));

        self.narrator.step("A new shard replaces the lost one.");
        let newcomer = self.cluster.add_shard().await?;
        self.cluster.wait_until_settled().await?;
        self.narrator
            .saw(format!("{} took its share of slots.", newcomer.name()));

        self.narrator.step(format!(
            "The queue empties, and the cooldown of {COOLDOWN_SECONDS} s begins."
        ));
        self.scale(0.0, 0).await?;
        self.narrator
            .saw(format!("{WORKLOAD} is asleep again: 6 → 0 replicas."));

        self.show_shards().await
    }

    async fn create_objects(&self) -> Result<()> {
        self.narrator.step(format!(
            "Creating the Deployment {WORKLOAD}, and a KEDA ScaledObject that asks for one replica \
             per {ORDERS_PER_REPLICA} waiting orders. {NEIGHBOURS} other workloads join it."
        ));
        self.prometheus.set("busy_queue", 1.0);
        self.prometheus.set("idle_queue", 0.0);
        self.prometheus.publish(QUEUE, 0.0).await?;
        self.create(&self.shop, WORKLOAD, QUEUE, 1).await?;

        let neighbours = self.cluster.namespace("neighbours").await?;
        let create = async |index| {
            let name = format!("service-{index}");
            let query = ["busy_queue", "idle_queue"][index % 2];
            self.create(&neighbours, &name, query, 5).await
        };
        try_join_all((0..NEIGHBOURS).map(create)).await?;

        let shop = &self.shop;
        shop.wait_for_condition(WORKLOAD, "Ready", "True").await?;
        shop.wait_for_condition(WORKLOAD, "Active", "False").await?;
        let replicas = shop.replicas(WORKLOAD).await?;
        ensure!(replicas == 0, "{WORKLOAD} woke with no orders waiting");
        let owner = self.owner().await?;
        self.narrator.saw(format!(
            "{} owns {WORKLOAD}, which sleeps at 0 replicas.",
            owner.name()
        ));
        Ok(())
    }

    async fn create(&self, at: &Namespace, name: &str, query: &str, interval: u32) -> Result<()> {
        let spec = json!({
            "pollingInterval": interval,
            "cooldownPeriod": COOLDOWN_SECONDS,
            "maxReplicaCount": 10,
            "triggers": [prometheus_trigger(self.prometheus.url(), query, ORDERS_PER_REPLICA)],
        });
        at.deployment(name, 0).await?;
        at.scaled_object(name, spec).await?;
        Ok(())
    }

    async fn scale(&self, orders: f64, replicas: i32) -> Result<()> {
        self.prometheus.publish(QUEUE, orders).await?;
        self.shop.wait_for_replicas(WORKLOAD, replicas).await
    }

    async fn owner(&self) -> Result<Component> {
        self.cluster.owner(self.shop.name(), WORKLOAD).await
    }

    /// Returns the shard that took over.
    async fn kill_owner(&self, replicas: i32) -> Result<Component> {
        let victim = self.owner().await?;
        self.narrator.step(format!(
            "kill -9 {}, the shard that owns {WORKLOAD}. Its Lease has to run out.",
            victim.name()
        ));
        victim.process.kill();
        tokio::select! {
            settled = self.cluster.wait_until_settled() => settled?,
            Err(moved) = self.watch_replicas(replicas) => return Err(moved),
        };
        let heir = self.owner().await?;
        self.narrator.saw(format!(
            "{} took over. {WORKLOAD} kept its {replicas} replicas all along.",
            heir.name()
        ));
        Ok(heir)
    }

    /// Ends only if the workload leaves this replica count.
    async fn watch_replicas(&self, expected: i32) -> Result<Infallible> {
        loop {
            let replicas = self.shop.replicas(WORKLOAD).await?;
            ensure!(
                replicas == expected,
                "{WORKLOAD} went from {expected} to {replicas} replicas during the handover"
            );
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn show_shards(&self) -> Result<()> {
        let total = NEIGHBOURS + 1;
        let what = format!("the shards to report {total} objects");
        let rows = wait::until(what, PATIENCE, async || {
            let components = self.cluster.components();
            let rows = try_join_all(components.iter().map(Row::read)).await?;
            let objects: f64 = rows.iter().filter_map(|row| row.objects).sum();
            ensure!(objects == total as f64, "{objects} objects");
            Ok(rows)
        });
        let mut rows = rows.await?;
        rows.sort_by_key(|row| row.objects.is_none());

        self.narrator.step("What each process holds:\n");
        let line = |[name, slots, objects, resident, heap]: [&str; 5]| {
            println!("  {name:<12} {slots:>6} {objects:>8} {resident:>11} {heap:>10}");
        };
        line(["PROCESS", "SLOTS", "OBJECTS", "RESIDENT", "HEAP"]);
        for row in rows {
            let count = |count: Option<f64>| count.map_or("-".into(), |count| count.to_string());
            let size = |bytes: f64| format!("{:.1} MiB", bytes / f64::from(1 << 20));
            line([
                &row.name,
                &count(row.slots),
                &count(row.objects),
                &size(row.resident),
                &size(row.heap),
            ]);
        }
        if cfg!(debug_assertions) {
            println!("\n  This is a debug build, whose larger code counts as resident memory.");
        }
        Ok(())
    }
}

/// A line of the closing table. Only shards have slots and objects.
struct Row {
    name: String,
    slots: Option<f64>,
    objects: Option<f64>,
    resident: f64,
    heap: f64,
}

impl Row {
    async fn read(component: &Component) -> Result<Self> {
        let metrics = component.metrics().await?;
        let is_shard = component.role == Role::Operator;
        let of_shard = |name| is_shard.then(|| metrics.total(name)).transpose();
        Ok(Self {
            name: component.name().to_owned(),
            slots: of_shard("shoal_slots")?,
            objects: of_shard("shoal_objects")?,
            resident: metrics.total("process_resident_memory_bytes")?,
            heap: metrics.total("shoal_allocator_allocated_bytes")?,
        })
    }
}
