//! How a shard describes itself in its Lease.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{ResourceExt, api::ObjectMeta};
use shoal_sharding::{Heartbeat, Member, MemberState, Shard};

use crate::Cluster;

/// The label on every shard's Lease.
pub const LABEL: &str = "shoal.dev/shard";

/// In its place for an observer, so that a coordinator gives slots only to shards of its own kind:
/// one that observes does not hold back for KEDA.
const OBSERVER_LABEL: &str = "shoal.dev/observer";

pub const DEFAULT_DURATION: Duration = Duration::from_secs(10);

const NAME: &str = "shoal.dev/name";
const ADDRESS: &str = "shoal.dev/address";
const ACKNOWLEDGED: &str = "shoal.dev/acknowledged";
const DRAINING: &str = "shoal.dev/draining";
const PREPARING: &str = "shoal.dev/preparing";
const PREDECESSORS: &str = "shoal.dev/predecessors";
/// Two shards with the same value never run at once.
pub const SEAT: &str = "shoal.dev/seat";

/// The label on the Leases of this installation's shards.
pub fn label(cluster: &Cluster) -> &'static str {
    match cluster.observes_only() {
        true => OBSERVER_LABEL,
        false => LABEL,
    }
}

/// `label` is this installation's [`label`]. `over` is the resourceVersion that a write of the
/// result must replace.
pub fn encode(label: &str, member: &Member, duration: Duration, over: Option<String>) -> Lease {
    let shard = &member.shard;
    let acknowledged = member
        .acknowledged
        .and_then(|ack| serde_json::to_string(&ack).ok());
    let annotations = [
        (NAME, Some(shard.name.clone())),
        (ADDRESS, Some(shard.address.clone())),
        (ACKNOWLEDGED, acknowledged),
        (PREPARING, member.is_preparing.then(|| "true".into())),
        (
            PREDECESSORS,
            Some(member.predecessors.join(",")).filter(|it| !it.is_empty()),
        ),
        (
            DRAINING,
            (member.state == MemberState::Draining).then(|| "true".into()),
        ),
    ];
    let annotations = annotations
        .into_iter()
        .filter_map(|(key, value)| Some((key.into(), value?)));
    Lease {
        metadata: ObjectMeta {
            name: Some(shard.id.clone()),
            resource_version: over,
            labels: Some([(label.into(), "true".into())].into()),
            annotations: Some(annotations.collect()),
            ..ObjectMeta::default()
        },
        spec: Some(LeaseSpec {
            holder_identity: (member.state != MemberState::Gone).then(|| shard.id.clone()),
            // Rounded up: the coordinator must never wait less than the shard counts on.
            lease_duration_seconds: Some(duration.as_secs_f64().ceil() as i32),
            renew_time: Some(MicroTime(jiff::Timestamp::now())),
            ..LeaseSpec::default()
        }),
    }
}

/// `None` for a Lease that no shard wrote.
pub fn decode(lease: &Lease) -> Option<Heartbeat> {
    let (id, spec, annotations) = (lease.name_any(), lease.spec.as_ref()?, lease.annotations());
    let state = if spec.holder_identity.as_ref() != Some(&id) {
        MemberState::Gone
    } else if annotations.contains_key(DRAINING) {
        MemberState::Draining
    } else {
        MemberState::Serving
    };
    let acknowledged = annotations.get(ACKNOWLEDGED);
    Some(Heartbeat {
        member: Member {
            shard: Arc::new(Shard {
                id,
                name: annotations.get(NAME)?.clone(),
                address: annotations.get(ADDRESS)?.clone(),
            }),
            state,
            acknowledged: acknowledged.and_then(|text| serde_json::from_str(text).ok()),
            is_preparing: annotations.contains_key(PREPARING),
            predecessors: (annotations.get(PREDECESSORS).iter())
                .flat_map(|it| it.split(','))
                .map(String::from)
                .collect(),
        },
        duration: Duration::from_secs(spec.lease_duration_seconds?.try_into().ok()?),
        version: lease.resource_version()?,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use shoal_sharding::{Epoch, Revision};

    use super::*;

    #[test]
    fn the_stored_form_is_read_and_written_unchanged() {
        let stored: Lease = serde_json::from_value(json!({
            "metadata": {
                "name": "operator-0-1f",
                "resourceVersion": "7",
                "labels": {"shoal.dev/shard": "true"},
                "annotations": {
                    "shoal.dev/name": "operator-0",
                    "shoal.dev/address": "10.0.0.1:9666",
                    "shoal.dev/acknowledged": r#"{"origin":3,"epoch":41}"#,
                    "shoal.dev/draining": "true",
                },
            },
            "spec": {"holderIdentity": "operator-0-1f", "leaseDurationSeconds": 10},
        }))
        .unwrap();
        let mut heartbeat = decode(&stored).unwrap();
        assert_eq!(heartbeat.member.state, MemberState::Draining);
        let epoch = Epoch(41);
        assert_eq!(
            heartbeat.member.acknowledged,
            Some(Revision { origin: 3, epoch })
        );
        let write = |heartbeat: &Heartbeat| {
            encode(
                LABEL,
                &heartbeat.member,
                heartbeat.duration,
                Some("7".into()),
            )
        };
        assert_eq!(write(&heartbeat).metadata, stored.metadata);

        (heartbeat.member.state, heartbeat.member.is_preparing) = (MemberState::Gone, true);
        assert_eq!(decode(&write(&heartbeat)), Some(heartbeat));
    }
}
