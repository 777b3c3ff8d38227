//! Zero and one: the replica counts that the HPA cannot reach or leave by itself.

use jiff::{SignedDuration, Timestamp};
use shoal_api::ScaledObjectSpec;

use crate::{Assessment, Controls};

/// The part of a ScaledObject that decides when its target sleeps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ActivationPolicy {
    min: i32,
    idle: Option<i32>,
    cooldown: SignedDuration,
    /// The end of the initial cooldown.
    protected_until: Timestamp,
    controls: Controls,
    /// Whether a count below the idle one is raised to it.
    keeps_idle: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Hold,
    /// Would deactivate, but it is too soon.
    CoolDown,
    Activate(i32),
    Deactivate(i32),
    RaiseToMinimum(i32),
}

impl ActivationPolicy {
    pub fn new(spec: &ScaledObjectSpec, controls: Controls, created: Timestamp) -> Self {
        let seconds = |field: Option<i32>, default| {
            SignedDuration::from_secs(field.unwrap_or(default).into())
        };
        let initial_cooldown = seconds(spec.initial_cooldown_period, 0);
        Self {
            min: spec.min_replica_count.unwrap_or(0),
            idle: spec.idle_replica_count,
            cooldown: seconds(spec.cooldown_period, 300),
            protected_until: created
                .checked_add(initial_cooldown)
                .unwrap_or(Timestamp::MAX),
            controls,
            keeps_idle: false,
        }
    }

    /// For an object without an HPA, which would raise any idle count above 0 to the minimum.
    pub fn keeping_idle(self) -> Self {
        Self {
            keeps_idle: true,
            ..self
        }
    }

    /// When both cooldowns are over, unless a trigger is active before.
    pub fn cooled_at(&self, last_active: Option<Timestamp>) -> Timestamp {
        let end = last_active.map(|last| last.checked_add(self.cooldown).unwrap_or(Timestamp::MAX));
        end.map_or(self.protected_until, |end| end.max(self.protected_until))
    }

    pub fn decide(
        &self,
        triggers: &Assessment,
        replicas: i32,
        last_active: Option<Timestamp>,
        now: Timestamp,
    ) -> Action {
        if triggers.active || self.controls.force_activation {
            let asleep = replicas == 0 || self.idle.is_some() && replicas < self.min;
            return match asleep && !self.controls.scale_out_paused {
                true => Action::Activate(self.min.max(1)),
                false => Action::Hold,
            };
        }
        // A trigger that cannot be read may have work waiting.
        if triggers.failing {
            return Action::Hold;
        }
        let Some(rest) = self.idle.or((self.min == 0).then_some(0)) else {
            return match replicas < self.min {
                true => Action::RaiseToMinimum(self.min),
                false => Action::Hold,
            };
        };
        if replicas < rest && self.keeps_idle && !self.controls.scale_out_paused {
            Action::RaiseToMinimum(rest)
        } else if replicas <= rest || self.controls.scale_in_paused {
            Action::Hold
        } else if now > self.cooled_at(last_active) {
            Action::Deactivate(rest)
        } else {
            Action::CoolDown
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Action::*, *};

    const ACTIVE: (bool, bool) = (true, false);
    const PARTLY: (bool, bool) = (true, true);
    const IDLE: (bool, bool) = (false, false);
    const FAILING: (bool, bool) = (false, true);

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// Decides at second 1,000 for an object made at second 0.
    fn decide(
        mut spec: serde_json::Value,
        controls: Controls,
        (active, failing): (bool, bool),
        replicas: i32,
        last_active: Option<i64>,
    ) -> Action {
        spec["scaleTargetRef"] = json!({"name": "web"});
        spec["triggers"] = json!([]);
        let policy = ActivationPolicy::new(&serde_json::from_value(spec).unwrap(), controls, at(0));
        let triggers = Assessment {
            active,
            failing,
            ..Assessment::default()
        };
        policy.decide(&triggers, replicas, last_active.map(at), at(1000))
    }

    #[test]
    fn each_case_has_its_action() {
        let min_2 = || json!({"minReplicaCount": 2});
        let idle_0 = || json!({"minReplicaCount": 2, "idleReplicaCount": 0});
        for (spec, triggers, replicas, last_active, expected) in [
            (json!({}), ACTIVE, 0, None, Activate(1)),
            (json!({}), PARTLY, 0, None, Activate(1)),
            (json!({}), ACTIVE, 5, None, Hold),
            (min_2(), ACTIVE, 0, None, Activate(2)),
            (min_2(), ACTIVE, 1, None, Hold),
            (idle_0(), ACTIVE, 1, None, Activate(2)),
            (json!({}), FAILING, 5, None, Hold),
            (min_2(), FAILING, 0, None, Hold),
            (json!({}), IDLE, 5, None, Deactivate(0)),
            (json!({}), IDLE, 5, Some(700), CoolDown),
            (json!({}), IDLE, 5, Some(699), Deactivate(0)),
            (json!({}), IDLE, 0, Some(999), Hold),
            (idle_0(), IDLE, 2, None, Deactivate(0)),
            (idle_0(), IDLE, 0, None, Hold),
            (min_2(), IDLE, 0, None, RaiseToMinimum(2)),
            (min_2(), IDLE, 5, None, Hold),
        ] {
            let case = format!("{spec} {triggers:?} {replicas} {last_active:?}");
            let action = decide(spec, Controls::default(), triggers, replicas, last_active);
            assert_eq!(action, expected, "{case}");
        }
    }

    #[test]
    fn activity_does_not_cut_the_initial_cooldown_short() {
        for (initial, expected) in [(1000, CoolDown), (999, Deactivate(0))] {
            for last_active in [None, Some(10)] {
                let spec = json!({"initialCooldownPeriod": initial});
                assert_eq!(
                    decide(spec, Controls::default(), IDLE, 1, last_active),
                    expected
                );
            }
        }
    }

    #[test]
    fn activation_can_be_forced_and_pauses_win() {
        let forced = Controls {
            force_activation: true,
            ..Controls::default()
        };
        let no_out = Controls {
            scale_out_paused: true,
            ..forced
        };
        let no_in = Controls {
            scale_in_paused: true,
            ..Controls::default()
        };
        assert_eq!(decide(json!({}), forced, FAILING, 0, None), Activate(1));
        assert_eq!(decide(json!({}), no_out, ACTIVE, 0, None), Hold);
        assert_eq!(decide(json!({}), no_in, IDLE, 3, None), Hold);
    }
}
