//! Between one replica and many, without an HPA: the algorithm of Kubernetes' own controller.

mod history;
#[cfg(test)]
mod tests;
pub mod usage;

use std::{
    borrow::Cow,
    sync::Arc,
    time::{Duration, Instant},
};

use shoal_api::ScaledObjectSpec;

pub use self::history::History;
use crate::{
    Controls, Invalid, Milli, TargetType,
    behavior::{self, Rules, Select, Step},
    rules::DEFAULT_MAX_REPLICAS,
};

/// What the HPA controller takes from its flags.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub tolerance: f64,
    pub downscale_stabilization: Duration,
    pub sync_period: Duration,
    pub cpu_initialization_period: Duration,
    pub initial_readiness_delay: Duration,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            tolerance: 0.1,
            downscale_stabilization: Duration::from_secs(300),
            sync_period: Duration::from_secs(15),
            cpu_initialization_period: Duration::from_secs(300),
            initial_readiness_delay: Duration::from_secs(30),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Autoscaler {
    min: i32,
    max: i32,
    /// Without one, the HPA has older rules: it at most doubles the count in a sync period.
    behavior: Option<Box<Behavior>>,
    tuning: Arc<Tuning>,
}

#[derive(Clone, Debug)]
struct Behavior {
    up: Rules,
    down: Rules,
}

impl Behavior {
    fn plain(tuning: &Tuning) -> Self {
        Self {
            up: Rules::plain(Duration::ZERO, tuning.tolerance),
            down: Rules::plain(tuning.downscale_stabilization, tuning.tolerance),
        }
    }
}

/// What one metric asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proposal {
    Replicas(i32),
    /// This many replicas for each pod that is ready.
    PerReadyPod(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    pub replicas: i32,
    /// The most that any metric asks for, if one has a value.
    pub wanted: Option<i32>,
    /// Why the two differ.
    pub restraint: Option<Restraint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Restraint {
    #[error("a metric has no value, so nothing is scaled down")]
    Failing,
    #[error("it may not exceed maxReplicaCount")]
    Maximum,
    #[error("it may not go below minReplicaCount, nor below 1 until it is deactivated")]
    Minimum,
    #[error("the stabilization window has not passed")]
    Stabilization,
    #[error("the rate of scaling is limited")]
    Rate,
    #[error("scaling in that direction is paused or disabled")]
    Disabled,
    #[error("it was taken over less than one scale-down period ago")]
    Handover,
}

impl Proposal {
    /// With no ready pod the HPA would ask for no replicas, whatever the load. This gives no answer.
    pub fn given(self, ready_pods: u32) -> Option<i32> {
        match self {
            Self::Replicas(count) => Some(count),
            Self::PerReadyPod(_) if ready_pods == 0 => None,
            Self::PerReadyPod(ratio) => Some(whole(ratio * f64::from(ready_pods))),
        }
    }
}

impl Autoscaler {
    pub fn new(
        spec: &ScaledObjectSpec,
        controls: Controls,
        tuning: &Arc<Tuning>,
    ) -> Result<Self, Invalid> {
        let mut behavior = None;
        if let Some(written) = behavior::spelled_out(spec, controls, false) {
            let Behavior { up, down } = Behavior::plain(tuning);
            behavior = Some(Box::new(Behavior {
                up: up.with("scaleUp", written.scale_up)?,
                down: down.with("scaleDown", written.scale_down)?,
            }));
        }
        let min = spec.min_replica_count.unwrap_or(0).max(1);
        Ok(Self {
            min,
            max: (spec.max_replica_count.unwrap_or(DEFAULT_MAX_REPLICAS)).max(min),
            behavior,
            tuning: tuning.clone(),
        })
    }

    fn behavior(&self) -> Cow<'_, Behavior> {
        let plain = || Cow::Owned(Behavior::plain(&self.tuning));
        self.behavior.as_deref().map_or_else(plain, Cow::Borrowed)
    }

    pub fn sync_period(&self) -> Duration {
        self.tuning.sync_period
    }

    pub fn is_at_maximum(&self, count: i32) -> bool {
        count == self.max
    }

    pub fn is_within_bounds(&self, count: i32) -> bool {
        (self.min..=self.max).contains(&count)
    }

    pub fn bounded(&self, count: i32) -> i32 {
        count.clamp(self.min, self.max)
    }

    fn tolerates(&self, ratio: f64) -> bool {
        let Behavior { up, down } = &*self.behavior();
        (1.0 - down.tolerance..=1.0 + up.tolerance).contains(&ratio)
    }

    /// Whether an HPA may see no reason to go from `current` to `wanted`. It heeds the tolerances
    /// in `behavior` only behind a feature gate.
    pub fn may_tolerate(&self, current: i32, wanted: i32) -> bool {
        let Behavior { up, down } = &*self.behavior();
        let [down, up] = [down, up].map(|it| it.tolerance.max(self.tuning.tolerance));
        (1.0 - down..=1.0 + up).contains(&(f64::from(wanted) / f64::from(current)))
    }

    /// `target` must be above 0.
    pub fn propose(&self, value: Milli, target: Milli, kind: TargetType, current: i32) -> Proposal {
        let (value, target) = (value.0 as f64, target.0 as f64);
        let ratio = match kind {
            TargetType::AverageValue => value / (target * f64::from(current)),
            TargetType::Value => value / target,
        };
        match kind {
            _ if self.tolerates(ratio) => Proposal::Replicas(current),
            TargetType::AverageValue => Proposal::Replicas(whole(value / target)),
            // Counting the pods costs calls, and here could change nothing.
            TargetType::Value if ratio < 1.0 && current <= self.min => {
                Proposal::Replicas(whole(ratio * f64::from(current)))
            }
            TargetType::Value => Proposal::PerReadyPod(ratio),
        }
    }

    /// `proposals` has each metric's replica count, or `None` for one that has no value.
    pub fn decide(
        &self,
        history: &mut History,
        current: i32,
        proposals: &[Option<i32>],
        now: Instant,
    ) -> Decision {
        let wanted = proposals.iter().flatten().copied().max();
        let mut decision = Decision {
            replicas: wanted.unwrap_or(current),
            wanted,
            restraint: None,
        };
        let usable = wanted.filter(|&wanted| wanted >= current || !proposals.contains(&None));
        if usable.is_none() {
            history.lapse(now);
        }
        match usable {
            _ if current > self.max => decision.restrain(self.max, Restraint::Maximum),
            _ if current < self.min => decision.restrain(self.min, Restraint::Minimum),
            None => (decision.replicas, decision.restraint) = (current, Some(Restraint::Failing)),
            Some(wanted) => {
                decision.restrain(wanted.min(self.max), Restraint::Maximum);
                decision.restrain(decision.replicas.max(self.min), Restraint::Minimum);
                let stable = self.stabilize(history, current, wanted, now);
                decision.restrain(stable, Restraint::Stabilization);
                if stable > current {
                    let (most, why) = self.highest_allowed(history, current, now);
                    decision.restrain(stable.min(most.max(current)), why);
                } else if stable < current {
                    let (fewest, why) = self.lowest_allowed(history, current, now);
                    decision.restrain(stable.max(fewest.min(current)), why);
                }
            }
        }
        decision
    }

    /// Takes note that the count has changed, so that the policies can limit the rate.
    pub fn note_scaled(&self, history: &mut History, from: i32, to: i32, now: Instant) {
        if from == to {
            return;
        }
        let Behavior { up, down } = &*self.behavior();
        let policies = up.policies.iter().chain(&down.policies);
        let longest = policies.map(|policy| policy.period).max();
        history.add_change(to - from, longest.unwrap_or(self.sync_period()), now);
    }

    fn stabilize(&self, history: &mut History, current: i32, wanted: i32, now: Instant) -> i32 {
        let Behavior { up, down } = &*self.behavior();
        let (lowest, highest) = history.recommend(wanted, [up.window, down.window], now);
        let stable = match self.behavior.is_none() {
            // They go on rising toward a peak that has passed.
            true => highest,
            false => current.max(lowest).min(highest),
        };
        self.bounded(stable)
    }

    fn highest_allowed(&self, history: &History, current: i32, now: Instant) -> (i32, Restraint) {
        if self.behavior.is_none() {
            let added = history.change_within(self.sync_period(), now).max(0);
            return (doubled(current - added as i32), Restraint::Rate);
        }
        let Behavior { up, .. } = &*self.behavior();
        let counts = starts(up, history, current, now).map(|(step, start)| match step {
            Step::Pods(pods) => whole(start + f64::from(pods)),
            Step::Percent(percent) => whole(start * (1.0 + f64::from(percent) / 100.0)),
        });
        match up.select {
            Select::LargestChange => (counts.max().unwrap_or(self.max), Restraint::Rate),
            Select::SmallestChange => (counts.min().unwrap_or(self.max), Restraint::Rate),
            Select::Disabled => (current, Restraint::Disabled),
        }
    }

    fn lowest_allowed(&self, history: &History, current: i32, now: Instant) -> (i32, Restraint) {
        let Behavior { down, .. } = &*self.behavior();
        if down.select == Select::Disabled {
            return (current, Restraint::Disabled);
        }
        if let Some(start) = history.start {
            if now < start.at + down.window {
                return (current, Restraint::Stabilization);
            }
            // The last owner may have used up a policy's allowance just before it left.
            let mut limiting = (down.policies.iter())
                .filter(|policy| !matches!(policy.step, Step::Percent(100..)));
            if start.is_inherited && limiting.any(|policy| now < start.at + policy.period) {
                return (current, Restraint::Handover);
            }
        }
        let counts = starts(down, history, current, now).map(|(step, start)| match step {
            Step::Pods(pods) => (start - f64::from(pods)) as i32,
            Step::Percent(percent) => (start * (1.0 - f64::from(percent) / 100.0)) as i32,
        });
        let fewest = match down.select {
            Select::SmallestChange => counts.max(),
            _ => counts.min(),
        };
        (fewest.unwrap_or(self.min), Restraint::Rate)
    }
}

impl Decision {
    fn restrain(&mut self, replicas: i32, why: Restraint) {
        if replicas != self.replicas {
            (self.replicas, self.restraint) = (replicas, Some(why));
        }
    }
}

/// Each policy's step, and the replica count at the start of its period.
fn starts(
    rules: &Rules,
    history: &History,
    current: i32,
    now: Instant,
) -> impl Iterator<Item = (Step, f64)> {
    rules.policies.iter().map(move |policy| {
        let start = i64::from(current) - history.change_within(policy.period, now);
        (policy.step, start as f64)
    })
}

fn doubled(current: i32) -> i32 {
    current.saturating_mul(2).max(4)
}

/// Rounds up, and saturates.
pub(crate) fn whole(replicas: f64) -> i32 {
    (replicas.ceil() as i32).max(0)
}
