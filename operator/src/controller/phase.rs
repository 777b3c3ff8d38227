//! What has become of an object's manifest.

use std::sync::Arc;

use shoal_api::insight::Explanation;

use crate::{
    context::Context,
    triggers::{Triggers, summary},
};

/// A valid manifest of either kind, ready for use.
pub trait HasTriggers {
    fn triggers(&self) -> &Arc<Triggers>;
}

pub enum Phase<Plan> {
    /// The latest manifest has not been taken in yet.
    Loading,
    Failed(Arc<str>),
    /// With the count that `paused-replicas` asks for.
    Paused(Option<i32>),
    Scaling(Arc<Plan>),
}

impl<Plan> Clone for Phase<Plan> {
    fn clone(&self) -> Self {
        match self {
            Self::Loading => Self::Loading,
            Self::Failed(cause) => Self::Failed(cause.clone()),
            Self::Paused(replicas) => Self::Paused(*replicas),
            Self::Scaling(plan) => Self::Scaling(plan.clone()),
        }
    }
}

impl<Plan: HasTriggers> Phase<Plan> {
    pub fn plan(&self) -> Option<Arc<Plan>> {
        match self {
            Self::Scaling(plan) => Some(plan.clone()),
            _ => None,
        }
    }

    /// The part of an explanation that the phase alone gives.
    pub fn explain(&self, context: &Context) -> Explanation {
        let mut explanation = Explanation {
            shard: context.name.clone(),
            ..Explanation::default()
        };
        match self {
            Self::Loading => explanation.loading = true,
            Self::Failed(cause) => explanation.fault = Some(cause.to_string()),
            Self::Paused(_) => explanation.paused = true,
            Self::Scaling(plan) => explanation.triggers = summary::facts(plan.triggers()),
        }
        explanation
    }
}
