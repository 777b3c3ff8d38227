//! The ConfigMap that holds the slot table.

use std::{future::ready, sync::Arc};

use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{api::ObjectMeta, runtime::watcher};
use shoal_sharding::{DecodeError, Table};

use crate::{Change, Cluster, watch};

pub fn decode(map: &ConfigMap) -> Result<Table, DecodeError> {
    let text = map.data.as_ref().and_then(|data| data.get(Table::KEY));
    Table::decode(text.map_or("", String::as_str))
}

/// `over` is the resourceVersion that a write of the result must replace.
pub fn encode(table: &Table, over: Option<String>) -> ConfigMap {
    ConfigMap {
        metadata: ObjectMeta {
            name: Some(Table::NAME.into()),
            resource_version: over,
            ..ObjectMeta::default()
        },
        data: Some([(Table::KEY.into(), table.encode())].into()),
        ..ConfigMap::default()
    }
}

pub fn changes(cluster: &Cluster) -> impl Stream<Item = Change<ConfigMap>> + Send + use<> {
    // A short timeout bounds how long a dead connection can hide a handover.
    let config = watcher::Config::default()
        .fields(&format!("metadata.name={}", Table::NAME))
        .timeout(30);
    watch(cluster.api(cluster.namespace()), config)
}

/// Each table that is published. A deleted or unreadable one is passed over, so that its readers
/// carry on with the last.
pub fn published(cluster: &Cluster) -> impl Stream<Item = Arc<Table>> + Send + use<> {
    changes(cluster).filter_map(|change| {
        let Change::Applied(map) = change else {
            return ready(None);
        };
        let table =
            decode(&map).inspect_err(|error| tracing::warn!(%error, "keeping the last table"));
        ready(table.ok().map(Arc::new))
    })
}
