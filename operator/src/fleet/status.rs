//! The parts of the status that ScaledObjects and ScaledJobs share, and the events that go with them.

use std::sync::Arc;

use shoal_api::{ConditionStatus, ConditionType, Conditions};
use shoal_cluster::Sharded;

use super::{Managed, Record};
use crate::{shard::Shard, triggers::Triggers};

/// Keeps the status small when many triggers fail at length.
const MAX_MESSAGE: usize = 2000;

/// KEDA's reasons for one kind's conditions and events.
pub struct Reasons {
    pub ready: &'static str,
    pub check_failed: &'static str,
    pub update_failed: &'static str,
    pub paused: &'static str,
    pub unpaused: &'static str,
    pub deleted: &'static str,
}

#[derive(Clone, Debug, Hash)]
pub enum Readiness {
    Ready,
    CheckFailed(Arc<str>),
    TriggerError(String),
    /// Something failed, and yet there is something to scale on.
    PartialTriggerError(String),
    NoReplicaCount(String),
    /// The API server will not create the Jobs.
    Refused(Arc<str>),
}

#[derive(Clone, Copy, Debug, Hash)]
pub enum Activeness {
    Active,
    Forced,
    CoolingDown,
    Idle,
}

/// What a turn found.
#[derive(Clone, Debug, Hash)]
pub struct Standing {
    pub readiness: Readiness,
    /// `None` if the triggers are not being read.
    pub activeness: Option<Activeness>,
    pub paused: bool,
}

impl Activeness {
    /// Of the Active condition.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Active | Self::Forced => "ScalerActive",
            Self::CoolingDown => "ScalerCooldown",
            Self::Idle => "ScalerNotActive",
        }
    }
}

impl Readiness {
    /// What is wrong, if anything.
    pub fn fault(&self) -> Option<&str> {
        match self {
            Self::Ready => None,
            Self::CheckFailed(cause) | Self::Refused(cause) => Some(cause),
            Self::TriggerError(cause)
            | Self::PartialTriggerError(cause)
            | Self::NoReplicaCount(cause) => Some(cause),
        }
    }

    /// For an object of which something is failing.
    pub fn failing(triggers: &Triggers, active: bool, other: Option<String>) -> Self {
        let complaints = triggers
            .sources
            .iter()
            .filter_map(|source| source.complaint());
        let causes = complaints.chain(other).collect::<Vec<_>>().join("; ");
        match active {
            true => Self::PartialTriggerError(causes),
            false => Self::TriggerError(causes),
        }
    }
}

impl Standing {
    pub fn failed(cause: Arc<str>) -> Self {
        Self {
            readiness: Readiness::CheckFailed(cause),
            activeness: None,
            paused: false,
        }
    }

    pub fn paused() -> Self {
        Self {
            readiness: Readiness::Ready,
            activeness: None,
            paused: true,
        }
    }

    pub fn apply<T: Managed>(&self, conditions: &mut Conditions) {
        use ConditionStatus::{False, True, Unknown};
        let (kind, reasons) = (T::Resource::KIND, T::REASONS);
        if conditions.is_empty() {
            *conditions = Conditions::initial();
        }
        let (status, reason, mut message) = match &self.readiness {
            Readiness::Ready => (
                True,
                reasons.ready,
                format!("{kind} is defined correctly and is ready for scaling"),
            ),
            Readiness::CheckFailed(cause) => (False, reasons.check_failed, cause.to_string()),
            Readiness::TriggerError(causes) => (
                False,
                "TriggerError",
                format!("Triggers defined in {kind} are not working correctly: {causes}"),
            ),
            Readiness::PartialTriggerError(causes) => {
                let message =
                    format!("Some triggers defined in {kind} are not working correctly: {causes}");
                (Unknown, "PartialTriggerError", message)
            }
            Readiness::NoReplicaCount(cause) => {
                (False, "ErrorGettingCurrentReplicas", cause.clone())
            }
            Readiness::Refused(cause) => (False, "KEDAJobCreateFailed", cause.to_string()),
        };
        message.truncate(message.floor_char_boundary(MAX_MESSAGE));
        conditions.set(ConditionType::Ready, status, reason, message);

        if let Readiness::CheckFailed(_) = self.readiness {
            // Whether it is paused is not known either.
            return conditions.set(
                ConditionType::Active,
                Unknown,
                "UnknownState",
                format!("{kind} check failed"),
            );
        }
        if let Some(activeness) = self.activeness {
            let (status, message) = match activeness {
                Activeness::Active => (True, "Scaling is performed because triggers are active"),
                Activeness::Forced => (
                    True,
                    "Scaling is performed because activation is being forced by annotation",
                ),
                Activeness::CoolingDown => {
                    (False, "Scaler cooling down because triggers are not active")
                }
                Activeness::Idle => (
                    False,
                    "Scaling is not performed because triggers are not active",
                ),
            };
            conditions.set(ConditionType::Active, status, activeness.reason(), message);
        }
        if self.paused {
            conditions.set(
                ConditionType::Paused,
                True,
                reasons.paused,
                format!("{kind} is paused"),
            );
        } else if conditions.is_true(ConditionType::Paused) {
            conditions.set(
                ConditionType::Paused,
                False,
                reasons.unpaused,
                format!("{kind} is unpaused"),
            );
        }
    }

    /// Records the events for a change of conditions that has been stored. Since they follow from
    /// what is stored, a new owner repeats none.
    pub fn announce<T: Managed>(
        shard: &Shard,
        record: &Record<T::Resource>,
        before: &Conditions,
        after: &Conditions,
    ) {
        let (kind, reasons) = (T::Resource::KIND, T::REASONS);
        let [old, new] = [before, after].map(|conditions| conditions.get(ConditionType::Ready));
        let had_passed =
            old.is_some_and(|old| !old.reason.is_empty() && old.reason != reasons.check_failed);
        match new {
            Some(new) if Some(new) == old => {}
            Some(new) if new.reason == reasons.check_failed => {
                record.warn(shard, reasons.check_failed, &*new.message)
            }
            _ if !had_passed => {
                record.inform(shard, reasons.ready, format!("{kind} is ready for scaling"))
            }
            _ => {}
        }
        match [before, after].map(|conditions| conditions.is_true(ConditionType::Paused)) {
            [false, true] => record.inform(shard, reasons.paused, format!("{kind} is paused")),
            [true, false] => record.inform(shard, reasons.unpaused, format!("{kind} is unpaused")),
            _ => {}
        }
    }
}
