//! A poll is one value: what each of an object's triggers said when all were asked at one instant.
//!
//! Whatever combines triggers, or removes a replica, decides on a whole [`Poll`]. While a slow trigger
//! holds one up, the others are still read, and what they say can only wake or raise the workload.

mod hpa;
mod poller;
mod round;
mod schedule;
#[cfg(test)]
mod tests;

use std::time::Instant;

pub use self::{
    hpa::Answering,
    poller::{Combination, Poller, Reads, Reply},
    schedule::Schedule,
};
use crate::TargetType;

/// What a trigger's manifest and scaler say about one of its metrics.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MetricSpec {
    /// The trigger's position in the spec.
    pub trigger: usize,
    /// The trigger's type.
    pub kind: Box<str>,
    /// The trigger's name, by which a formula knows it.
    pub name: Option<Box<str>>,
    /// As the HPA knows it, such as `s0-prometheus`.
    pub metric: Box<str>,
    pub target: f64,
    pub target_type: TargetType,
    pub use_cached: bool,
    /// There is no scaler, so every read fails.
    pub unbuilt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub value: f64,
    pub active: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Value(Reading),
    /// Part of the truth: enough to wake or to raise, but not to lower.
    AtLeast(Reading),
    Failed {
        /// In a row.
        failures: u32,
        /// The backend answered, and said that data was missing.
        is_partial: bool,
    },
    /// Never in a whole poll.
    Pending,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub outcome: Outcome,
    /// When the read ended.
    pub at: Instant,
}

/// It exists only once every read has answered or timed out.
#[derive(Clone, Debug, PartialEq)]
pub struct Poll {
    pub began: Instant,
    /// One for each metric.
    pub samples: Box<[Sample]>,
}

impl MetricSpec {
    /// Whether the value is a number of replicas, to which no tolerance should apply.
    pub fn is_exact(&self) -> bool {
        &*self.kind == "cron" && self.target_type == TargetType::AverageValue
    }
}

impl Outcome {
    /// The value, or as much of it as is known.
    pub fn reading(self) -> Option<Reading> {
        match self {
            Self::Value(reading) | Self::AtLeast(reading) => Some(reading),
            Self::Failed { .. } | Self::Pending => None,
        }
    }

    /// For a reading that is not of its poll's instant.
    fn as_lower_bound(self) -> Self {
        self.reading().map_or(self, Self::AtLeast)
    }

    pub fn is_value(self) -> bool {
        matches!(self, Self::Value(_))
    }

    pub fn is_active(self) -> bool {
        self.reading().is_some_and(|reading| reading.active)
    }

    pub fn failures(self) -> u32 {
        match self {
            Self::Failed { failures, .. } => failures,
            _ => 0,
        }
    }
}

impl Poll {
    pub fn ended(&self) -> Instant {
        let ends = self.samples.iter().map(|sample| sample.at);
        ends.max().unwrap_or(self.began)
    }

    pub fn has_every_value(&self) -> bool {
        self.samples.iter().all(|sample| sample.outcome.is_value())
    }
}
