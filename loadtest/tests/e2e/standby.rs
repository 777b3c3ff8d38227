//! A shard that lists a slot's objects while their owner works on.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt, api::Patch};
use serde_json::json;
use shoal_testbed::{
    Cluster, Signal,
    cluster::{Component, Extras, NAMESPACE, Options},
    wait::PATIENCE,
};

use crate::scene::{Scene, each, in_both_modes, options, play, until};

const OBJECTS: &str = "/apis/keda.sh/v1alpha1/scaledobjects";

fn unavailable() -> Response {
    StatusCode::SERVICE_UNAVAILABLE.into_response()
}

async fn start() -> Result<Cluster> {
    Cluster::start(Options {
        gates: true,
        ..options(1, Extras::default())
    })
    .await
}

/// Adds a shard whose lists of ScaledObjects fail until its gate releases them.
async fn add_slow_shard(cluster: &Cluster) -> Result<Component> {
    let shard = cluster.spawn_shard_with(|gate| gate.intercept(OBJECTS, unavailable))?;
    await_preparing(cluster, 1).await?;
    Ok(shard)
}

async fn await_preparing(cluster: &Cluster, shards: usize) -> Result<()> {
    let leases = Api::<Lease>::namespaced(cluster.client()?, NAMESPACE);
    until(format!("{shards} shards to be preparing"), async || {
        let mut all = leases.list(&Default::default()).await?.items;
        all.retain(|it| it.annotations().contains_key("shoal.dev/preparing"));
        ensure!(all.len() == shards, "{} are", all.len());
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_owner_scales_until_the_next_one_knows_its_objects_as_they_are_by_then() -> Result<()> {
    let cluster = start().await?;
    let scene = Scene::new(&cluster, "standby").await?;
    let named = |prefix: &str| {
        let name = |(mode, index)| (mode, format!("{prefix}-{mode}-{index}"));
        Vec::from_iter(in_both_modes(&[0, 1, 2, 3]).into_iter().map(name))
    };
    let (kept, deleted) = (named("kept"), named("deleted"));
    for (mode, name) in kept.iter().chain(&deleted) {
        scene.workload_in(mode, name, 0, 0.0, json!({})).await?;
    }
    let all_kept_reach = async |replicas| {
        let reach = async |(_, name): &(_, String)| scene.wait_for_replicas(name, replicas).await;
        each(&kept, reach).await
    };

    let next = add_slow_shard(&cluster).await?;
    (kept.iter()).for_each(|(_, name)| scene.backend.set(name, 10.0));
    all_kept_reach(1).await?;
    assert!(!cluster.table().await?.is_settled());

    // Without a coordinator, the objects stay on standby.
    let coordinator = cluster.process("coordinator")?;
    coordinator.signal(Signal::STOP)?;
    cluster.gate(next.name())?.release(OBJECTS);
    await_preparing(&cluster, 0).await?;
    let prepared = Timestamp::now();
    for (_, name) in &deleted {
        let objects = scene.scaled_objects();
        objects.delete(name, &Default::default()).await?;
    }
    for (_, name) in &kept {
        scene.annotate(name, "paused-replicas", Some("3")).await?;
    }
    all_kept_reach(3).await?;
    let objects = async |shard| cluster.metrics(shard).await?.total("shoal_objects");
    assert_eq!(objects(next.name()).await?, 0.0);

    coordinator.signal(Signal::CONT)?;
    cluster.wait_until_settled().await?;
    next.wait_until_ready().await?;
    until("each object to have one owner", async || {
        let (old, new) = (objects("operator-0").await?, objects(next.name()).await?);
        ensure!(old + new == 8.0 && new > 0.0, "{old} and {new}");
        Ok(())
    })
    .await?;
    for (_, name) in &kept {
        assert!(scene.explanation(name).await?.paused, "{name}");
    }
    let mut requests = cluster.requests()?;
    requests.retain(|it| it.received > prepared && it.user == "shoal-operator-1");
    requests.retain(|it| ["scaledobjects", "deployments"].contains(&&*it.resource));
    requests.retain(|it| it.is_write() || (it.verb == "list" && it.resource == "scaledobjects"));
    assert_eq!(requests, []);
    Ok(())
}

#[tokio::test]
async fn a_standby_that_has_missed_changes_acts_on_nothing_until_it_has_listed_again() -> Result<()>
{
    let cluster = start().await?;
    let scene = Scene::new(&cluster, "stale").await?;
    let names = Vec::from_iter((0..12).map(|it| format!("web-{it}")));
    for name in &names {
        scene.workload(name, 1, 10.0, json!({})).await?;
    }
    each(&names, async |name| {
        let active = scene.wait_for_reason(name, "Active", "ScalerActive");
        active.await.map(drop)
    })
    .await?;

    let next = add_slow_shard(&cluster).await?;
    let (coordinator, gate) = (cluster.process("coordinator")?, cluster.gate(next.name())?);
    coordinator.signal(Signal::STOP)?;
    gate.release(OBJECTS);
    await_preparing(&cluster, 0).await?;
    static REFUSED: AtomicUsize = AtomicUsize::new(0);
    gate.intercept(OBJECTS, || {
        REFUSED.fetch_add(1, Relaxed);
        unavailable()
    });
    until("the standby's watch to fail", async || {
        gate.expire_watches();
        ensure!(REFUSED.load(Relaxed) > 0, "it has not");
        Ok(())
    })
    .await?;
    let blinded = Timestamp::now();
    each(&names, async |name| {
        scene.annotate(name, "paused-replicas", Some("3")).await?;
        scene.wait_for_replicas(name, 3).await
    })
    .await?;

    coordinator.signal(Signal::CONT)?;
    cluster.wait_until_settled().await?;
    let before = REFUSED.load(Relaxed);
    until("the new owner to try twice more", async || {
        ensure!(REFUSED.load(Relaxed) >= before + 2, "it has not");
        Ok(())
    })
    .await?;
    let objects = async || cluster.metrics(next.name()).await?.total("shoal_objects");
    assert_eq!(objects().await?, 0.0);

    gate.release(OBJECTS);
    next.wait_until_ready().await?;
    until("the new owner to have objects", async || {
        ensure!(objects().await? > 0.0, "it has none");
        Ok(())
    })
    .await?;
    let mut writes = scene.writes("horizontalpodautoscalers")?;
    writes.retain(|it| it.received > blinded && it.user == "shoal-operator-1");
    assert_eq!(writes, []);
    Ok(())
}

#[tokio::test]
async fn an_original_count_that_is_heard_of_late_is_kept_and_restored() -> Result<()> {
    play("late-original", async |scene| {
        let restoring = json!({"advanced": {"restoreToOriginalReplicaCount": true}});
        scene.workload("web", 2, 10.0, restoring).await?;
        let active = scene.wait_for_reason("web", "Active", "ScalerActive");
        active.await?;
        let (objects, params) = (scene.scaled_objects(), Default::default());
        let stored = Patch::Merge(json!({"status": {"originalReplicaCount": 5}}));
        objects.patch_status("web", &params, &stored).await?;

        scene.backend.set("web", 0.0);
        scene.wait_for_replicas("web", 0).await?;
        assert_eq!(scene.status("web").await?["originalReplicaCount"], 5);
        objects.delete("web", &Default::default()).await?;
        scene.wait_for_replicas("web", 5).await
    })
    .await
}

#[tokio::test]
async fn a_stopping_shard_does_not_wait_for_ever_for_the_next_owner() -> Result<()> {
    let cluster = start().await?;
    let scene = Scene::new(&cluster, "impatient").await?;
    scene.workload("web", 0, 0.0, json!({})).await?;
    let next = add_slow_shard(&cluster).await?;

    let leaving = cluster.process("operator-0")?;
    leaving.signal(Signal::TERM)?;
    scene.backend.set("web", 10.0);
    scene.wait_for_replicas("web", 1).await?;
    assert!(leaving.exited(PATIENCE).await?.success());

    cluster.gate(next.name())?.release(OBJECTS);
    scene.backend.set("web", 0.0);
    scene.wait_for_replicas("web", 0).await
}
