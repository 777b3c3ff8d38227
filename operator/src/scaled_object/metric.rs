//! Answers the HPA. Whatever goes wrong is an error, which makes the HPA keep its replicas.

use std::sync::Arc;

use futures::future::try_join_all;
use shoal_api::Fallback;
use shoal_cluster::Priority;
use shoal_scaling::{Answer, Milli, TargetType, fallback};

use super::{COMPOSITE_METRIC, Object, Plan};
use crate::{fleet::Stage, triggers::Evicted};

#[derive(Debug, thiserror::Error)]
pub enum NoMetric {
    /// Worth asking again in a moment.
    #[error("it is not loaded yet")]
    NotLoaded,
    #[error("it has no metric {0:?}")]
    Unknown(String),
    #[error("it is paused")]
    Paused,
    #[error("{0}")]
    Invalid(Arc<str>),
    #[error("{0}")]
    Trigger(String),
    #[error("the formula failed: {0}")]
    Formula(String),
    #[error("fallback failed: {0}")]
    Fallback(String),
}

impl From<Evicted> for NoMetric {
    fn from(_: Evicted) -> Self {
        Self::NotLoaded
    }
}

impl Object {
    /// The metric's name as the HPA's spec spells it, and its value.
    pub async fn metric(&self, name: &str) -> Result<(String, Milli), NoMetric> {
        let stage = self.stage.lock().clone();
        match stage {
            Stage::Scaling(plan) => plan.metric(name).await,
            Stage::Loading => Err(NoMetric::NotLoaded),
            Stage::Paused => Err(NoMetric::Paused),
            Stage::Failed(cause) => {
                self.vitals.count_error();
                Err(NoMetric::Invalid(cause))
            }
        }
    }
}

impl Plan {
    async fn metric(&self, name: &str) -> Result<(String, Milli), NoMetric> {
        let (triggers, policy) = (&self.triggers, &self.metrics);
        if let Some(modifiers) = &policy.modifiers {
            // As in KEDA, any name gives the formula's result.
            try_join_all(
                triggers
                    .sources
                    .iter()
                    .map(|source| triggers.freshen(source)),
            )
            .await?;
            let answer = policy.composite(modifiers, &triggers.states());
            let value = self
                .value(
                    answer,
                    Milli::truncated,
                    modifiers.target,
                    modifiers.metric_type,
                )
                .await?;
            return Ok((COMPOSITE_METRIC.into(), value));
        }
        let position = self
            .position_of(name)
            .ok_or_else(|| NoMetric::Unknown(name.into()))?;
        let source = &triggers.sources[position];
        triggers.freshen(source).await?;
        let (answer, definition) = (policy.single(position, &source.state()), &source.definition);
        let value = self
            .value(
                answer,
                Milli::rounded,
                definition.target,
                definition.target_type,
            )
            .await?;
        Ok((definition.metric.to_string(), value))
    }

    /// client-go turns the name into lower case.
    fn position_of(&self, name: &str) -> Option<usize> {
        let (mut sources, name) = (self.triggers.sources.iter(), name.to_lowercase());
        sources.position(|source| source.definition.metric.to_lowercase() == name)
    }

    async fn value(
        &self,
        answer: Answer,
        to_milli: fn(f64) -> Milli,
        target: f64,
        target_type: TargetType,
    ) -> Result<Milli, NoMetric> {
        match answer {
            Answer::Value(value) => Ok(to_milli(value)),
            Answer::Fallback(fallback) => {
                let value = Box::pin(self.fallback_value(&fallback, target, target_type)).await;
                value.map_err(|error| NoMetric::Fallback(error.to_string()))
            }
            Answer::TriggerFailed(position) => {
                let complaint = self.triggers.sources[position].complaint();
                Err(complaint.map_or(NoMetric::NotLoaded, NoMetric::Trigger))
            }
            Answer::FormulaFailed(error) => Err(NoMetric::Formula(error)),
        }
    }

    async fn fallback_value(
        &self,
        fallback: &Fallback,
        target: f64,
        target_type: TargetType,
    ) -> anyhow::Result<Milli> {
        let current = self.target.replicas(Priority::Scaling).await?;
        let current = current.ok_or_else(|| anyhow::anyhow!("{} doesn't exist", self.target))?;
        let ready_pods = match target_type {
            TargetType::Value => Some(self.target.ready_pods().await?),
            TargetType::AverageValue => None,
        };
        // The HPA divides by the target as it was told it.
        let target = Milli::truncated(target).to_f64();
        let replicas = fallback::replicas(fallback, current.count);
        Ok(Milli::truncated(fallback::value(
            target, replicas, ready_pods,
        )?))
    }
}
