//! What the author writes.

use serde_json::json;

use crate::{
    jobs::{Policy, Version},
    poll::MetricSpec,
    simulation::timeline::{Millis, Timeline},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Manifest {
    pub version: Version,
    /// Under `accurate` the metric is the items that wait. Otherwise it includes those in work.
    pub is_accurate: bool,
    /// Jobs are deleted as soon as they finish.
    pub has_ttl: bool,
    pub is_foreground: bool,
    pub history: u32,
    pub interval: Millis,
    pub min: u32,
    pub max: u32,
    pub is_paused: bool,
}

impl Manifest {
    pub fn any<W>(timeline: &mut Timeline<W>) -> Self {
        Self {
            version: Version {
                generation: 1,
                template: 1,
            },
            is_accurate: timeline.rng.bool(),
            has_ttl: timeline.rng.bool(),
            is_foreground: timeline.rng.bool(),
            history: timeline.pick(&[0, 3]),
            interval: timeline.pick(&[2000, 5000, 8000]),
            min: timeline.pick(&[0, 0, 0, 1]),
            max: timeline.pick(&[5, 12, 40]),
            is_paused: false,
        }
    }

    pub fn edited<W>(mut self, timeline: &mut Timeline<W>) -> Self {
        match timeline.rng.u8(..4) {
            0 => self.is_paused = !self.is_paused,
            1 => self.version.template += 1,
            _ => self.max = timeline.pick(&[5, 12, 40]),
        }
        self.version.generation += 1;
        self
    }

    pub fn policy(&self) -> Policy {
        let spec = json!({
            "jobTargetRef": {"ttlSecondsAfterFinished": self.has_ttl.then_some(0), "template": {}},
            "minReplicaCount": self.min,
            "maxReplicaCount": self.max,
            "successfulJobsHistoryLimit": self.history,
            "rollout": {"propagationPolicy": self.is_foreground.then_some("foreground")},
            "scalingStrategy": {"strategy": self.is_accurate.then_some("accurate")},
            "triggers": [],
        });
        let metric = MetricSpec {
            target: 1.0,
            ..MetricSpec::default()
        };
        let spec = serde_json::from_value(spec).unwrap();
        Policy::new(&spec, self.version, [metric.clone(), metric].into())
    }
}
