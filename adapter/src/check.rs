//! `helm test`: follows the path of an HPA's request, from the API server to a shard.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::http::Request;
use k8s_openapi::api::core::v1::ConfigMap;
use shoal_api::labels::SCALED_OBJECT_NAME;
use shoal_cluster::{CALL_LIMIT, Cluster, table, within};
use shoal_sharding::{Slot, Table};
use tokio::time::{Instant, sleep};

use crate::{
    discovery::{GROUP, VERSION},
    peer,
};

/// For a release that has only just been installed or resized.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(1);
/// Enough names to find one in the slots of any shard.
const NAMES: usize = 32 * Slot::COUNT;

pub async fn run(cluster: &Cluster, shards: usize) -> Result<()> {
    let give_up = Instant::now() + PATIENCE;
    while let Err(error) = check(cluster, shards).await {
        if Instant::now() > give_up {
            return Err(error);
        }
        sleep(RETRY).await;
    }
    tracing::info!("{shards} shards own every slot, and each answers through the API server");
    Ok(())
}

async fn check(cluster: &Cluster, expected: usize) -> Result<()> {
    let namespace = cluster.namespace();
    let tables = cluster.api::<ConfigMap>(namespace);
    let stored = within(CALL_LIMIT, tables.get(Table::NAME)).await;
    let table = table::decode(&stored.context("cannot read the slot table")?)?;
    let shards = table.shards();
    ensure!(
        shards.len() == expected && table.is_settled(),
        "{} shards hold slots, where {expected} should hold them all; see the coordinator's log",
        shards.len()
    );
    for shard in shards {
        let mut names = (0..NAMES).map(|index| format!("shoal-check-{index}"));
        let name = names.find(|name| {
            let owner = table.owner(Slot::of(namespace, name));
            owner.is_some_and(|owner| owner.id == shard.id)
        });
        let name = name.context("no name falls into a shard's slots")?;
        let asked = ask(cluster, &name).await;
        asked.with_context(|| format!("cannot reach {} through the API server", shard.name))?;
    }
    Ok(())
}

/// Asks about an object that does not exist, which only its shard can know.
async fn ask(cluster: &Cluster, name: &str) -> Result<()> {
    let path = format!(
        "/apis/{GROUP}/{VERSION}/namespaces/{}/shoal-check?labelSelector={SCALED_OBJECT_NAME}%3D{name}",
        cluster.namespace()
    );
    let (client, request) = (cluster.client(), Request::get(path).body(Vec::new())?);
    let Err(error) = within(CALL_LIMIT, client.request_text(request)).await else {
        bail!("there is a value for a ScaledObject that should not exist");
    };
    let message = error.to_string();
    let not_from_a_shard = [peer::Error::Moving, peer::Error::Unreachable(String::new())];
    let is_from_a_shard = error.code() == Some(500)
        && message.contains(&format!("/{name}: "))
        && (not_from_a_shard.iter()).all(|cause| !message.contains(&cause.to_string()));
    ensure!(is_from_a_shard, message);
    Ok(())
}
