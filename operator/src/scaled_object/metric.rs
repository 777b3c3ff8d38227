//! Answers the HPA. Whatever goes wrong is an error, which makes the HPA keep its replicas.

use std::sync::Arc;

use futures::future::try_join_all;
use shoal_api::Fallback;
use shoal_cluster::Priority;
use shoal_scaling::{Answer, Milli, Modifiers, TargetType, fallback};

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

/// One external metric, and what it is steered toward.
pub(super) struct Goal<'a> {
    pub metric: &'a str,
    /// As an HPA is told it.
    pub target: Milli,
    pub target_type: TargetType,
    /// By the latest readings.
    pub answer: Answer,
    to_milli: fn(f64) -> Milli,
}

impl Goal<'_> {
    /// `None` if something failed, or fallback stands in.
    pub fn value(&self) -> Option<Milli> {
        match self.answer {
            Answer::Value(value) => Some((self.to_milli)(value)),
            _ => None,
        }
    }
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
    /// The formula's metric, or else each trigger's.
    pub(super) fn goals(&self) -> Vec<Goal<'_>> {
        match &self.metrics.modifiers {
            Some(modifiers) => vec![self.composite_goal(modifiers)],
            None => (0..self.triggers.sources.len())
                .map(|position| self.goal(position))
                .collect(),
        }
    }

    fn composite_goal(&self, modifiers: &Modifiers) -> Goal<'_> {
        Goal {
            metric: COMPOSITE_METRIC,
            target: Milli::truncated(modifiers.target),
            target_type: modifiers.metric_type,
            answer: self.metrics.composite(modifiers, &self.triggers.states()),
            to_milli: Milli::truncated,
        }
    }

    fn goal(&self, position: usize) -> Goal<'_> {
        let source = &self.triggers.sources[position];
        Goal {
            metric: &source.definition.metric,
            target: Milli::truncated(source.definition.target),
            target_type: source.definition.target_type,
            answer: self.metrics.single(position, &source.state()),
            to_milli: Milli::rounded,
        }
    }

    async fn metric(&self, name: &str) -> Result<(String, Milli), NoMetric> {
        let triggers = &self.triggers;
        let goal = match &self.metrics.modifiers {
            // As in KEDA, any name gives the formula's result.
            Some(modifiers) => {
                let sources = triggers.sources.iter();
                try_join_all(sources.map(|source| triggers.freshen(source))).await?;
                self.composite_goal(modifiers)
            }
            None => {
                let position = self.position_of(name);
                let position = position.ok_or_else(|| NoMetric::Unknown(name.into()))?;
                triggers.freshen(&triggers.sources[position]).await?;
                self.goal(position)
            }
        };
        Ok((goal.metric.into(), self.value(goal).await?))
    }

    /// client-go turns the name into lower case.
    fn position_of(&self, name: &str) -> Option<usize> {
        let (mut sources, name) = (self.triggers.sources.iter(), name.to_lowercase());
        sources.position(|source| source.definition.metric.to_lowercase() == name)
    }

    async fn value(&self, goal: Goal<'_>) -> Result<Milli, NoMetric> {
        match goal.answer {
            Answer::Value(value) => Ok((goal.to_milli)(value)),
            Answer::Fallback(fallback) => {
                let value = self.fallback_value(&fallback, goal.target, goal.target_type);
                let value = Box::pin(value).await;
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
        target: Milli,
        target_type: TargetType,
    ) -> anyhow::Result<Milli> {
        let current = self.target.replicas(Priority::Scaling).await?;
        let current = current.ok_or_else(|| anyhow::anyhow!("{} doesn't exist", self.target))?;
        let ready_pods = match target_type {
            TargetType::Value => Some(self.target.ready_pods().await?),
            TargetType::AverageValue => None,
        };
        let replicas = fallback::replicas(fallback, current.count);
        Ok(Milli::truncated(fallback::value(
            target.to_f64(),
            replicas,
            ready_pods,
        )?))
    }
}
