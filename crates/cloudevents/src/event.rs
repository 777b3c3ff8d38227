//! Which of Shoal's notices are CloudEvents.

use jiff::Timestamp;
use shoal_api::CloudEventType;
use shoal_cluster::{Key, events::Notice};
use tokio::time::Instant;
use uuid::Uuid;

#[derive(Debug)]
pub struct Event {
    /// The same in every attempt, so that a sink can tell a repeat.
    pub id: Uuid,
    pub event_type: CloudEventType,
    pub time: Timestamp,
    pub born: Instant,
    pub object_kind: &'static str,
    pub object: Key,
    pub reason: &'static str,
    pub message: String,
}

impl Event {
    pub fn of(notice: &Notice, time: Timestamp) -> Option<Self> {
        Some(Self {
            event_type: event_type(notice.reason)?,
            id: Uuid::new_v4(),
            time,
            born: Instant::now(),
            object_kind: notice.subject.kind,
            object: notice.subject.key.clone(),
            reason: notice.reason,
            message: notice.message.clone(),
        })
    }
}

fn event_type(reason: &str) -> Option<CloudEventType> {
    use CloudEventType::*;
    Some(match reason {
        "ScaledObjectReady" => ScaledObjectReady,
        "ScaledObjectCheckFailed" | "ScaledObjectUpdateFailed" => ScaledObjectFailed,
        "ScaledObjectDeleted" => ScaledObjectRemoved,
        "ScaledObjectPaused" => ScaledObjectPaused,
        "ScaledObjectUnpaused" => ScaledObjectUnpaused,
        "ScaledJobReady" => ScaledJobReady,
        "ScaledJobCheckFailed" | "ScaledJobUpdateFailed" => ScaledJobFailed,
        "ScaledJobDeleted" => ScaledJobRemoved,
        "ScaledJobPaused" => ScaledJobPaused,
        "ScaledJobUnpaused" => ScaledJobUnpaused,
        "ScaledJobRolloutCleanupStarted" => ScaledJobRolloutCleanupStarted,
        "ScaledJobRolloutCleanupCompleted" => ScaledJobRolloutCleanupCompleted,
        "ScaledJobRolloutCleanupFailed" => ScaledJobRolloutCleanupFailed,
        "TriggerAuthenticationAdded" => TriggerAuthenticationCreated,
        "TriggerAuthenticationUpdated" => TriggerAuthenticationUpdated,
        "TriggerAuthenticationDeleted" => TriggerAuthenticationRemoved,
        "ClusterTriggerAuthenticationAdded" => ClusterTriggerAuthenticationCreated,
        "ClusterTriggerAuthenticationUpdated" => ClusterTriggerAuthenticationUpdated,
        "ClusterTriggerAuthenticationDeleted" => ClusterTriggerAuthenticationRemoved,
        _ => return None,
    })
}
