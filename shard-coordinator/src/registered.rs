//! `keda_resource_registered_total` for the kinds that no shard owns.

use std::sync::Arc;

use prometheus::{IntGaugeVec, Opts};
use shoal_cloudevents::CloudEvents;
use shoal_cluster::Key;
use shoal_service::metrics::collected;

use crate::{authentications::Authentications, metrics::METRICS};

pub fn register(authentications: Arc<Authentications>, cloud_events: Arc<CloudEvents>) {
    let opts = Opts::new(
        "keda_resource_registered_total",
        "KEDA's objects, by namespace and type.",
    );
    let fill = move |gauge: &IntGaugeVec| {
        // A standby must not add to the leader's figures.
        if METRICS.leading.get() == 0 {
            return;
        }
        let count = |key: &Key, kind, cluster_kind| {
            // KEDA counts what has no namespace under `default`.
            let labels = match key.namespace() {
                "" => ["default", cluster_kind],
                namespace => [namespace, kind],
            };
            gauge.with_label_values(&labels).inc();
        };
        for key in authentications.keys() {
            count(
                &key,
                "trigger_authentication",
                "cluster_trigger_authentication",
            );
        }
        for source in cloud_events.states() {
            count(&source.key, "cloudevent_source", "cloudevent_source");
        }
    };
    collected(
        move || IntGaugeVec::new(opts.clone(), &["namespace", "type"]),
        fill,
    );
}
