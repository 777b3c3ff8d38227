//! What a ScaledObject's triggers say together, after fallback and the formula.

use shoal_api::{Fallback, FallbackBehavior};

use crate::{Modifiers, fallback};

/// The last read of one trigger.
#[derive(Clone, Copy, Debug)]
pub struct TriggerState<'a> {
    /// What the formula calls it.
    pub name: Option<&'a str>,
    /// `None` if the read failed.
    pub value: Option<f64>,
    pub active: bool,
    /// Failures in a row.
    pub failures: u32,
}

/// What stands for a metric.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Value(f64),
    /// Whatever steers the HPA to the fallback's replica count.
    Fallback(Fallback),
    /// The trigger at this position failed, and fallback has not begun.
    TriggerFailed(usize),
    FormulaFailed(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    pub active: bool,
    /// Something has no value, and fallback does not stand in for it.
    pub failing: bool,
    pub formula_error: Option<String>,
}

/// The settings that turn readings into metrics.
#[derive(Clone, Debug, Default)]
pub struct MetricPolicy {
    pub fallback: Option<Fallback>,
    pub modifiers: Option<Box<Modifiers>>,
    /// A fallback to no more than this must not wake the target.
    pub idle_replicas: i32,
}

impl MetricPolicy {
    /// The fallback, if this many failures in a row start it.
    pub fn fallback_after(&self, failures: u32) -> Option<Fallback> {
        self.fallback.filter(|f| fallback::engaged(f, failures))
    }

    /// The metric of the trigger at `position`, for an object without modifiers.
    pub fn single(&self, position: usize, trigger: &TriggerState) -> Answer {
        match (trigger.value, self.fallback_after(trigger.failures)) {
            (Some(value), _) => Answer::Value(value),
            (None, Some(fallback)) => Answer::Fallback(fallback),
            (None, None) => Answer::TriggerFailed(position),
        }
    }

    /// The one metric of an object with modifiers.
    pub fn composite(&self, modifiers: &Modifiers, triggers: &[TriggerState]) -> Answer {
        let mut engaged = None;
        for (position, trigger) in triggers.iter().enumerate() {
            match self.single(position, trigger) {
                Answer::Value(_) => {}
                Answer::Fallback(fallback) => engaged = Some(fallback),
                failed => return failed,
            }
        }
        if let Some(fallback) = engaged.filter(|f| f.behavior != FallbackBehavior::ScalingModifiers)
        {
            return Answer::Fallback(fallback);
        }
        let values: Vec<_> = triggers
            .iter()
            .filter_map(|t| Some((t.name?, t.value)))
            .collect();
        match (modifiers.formula.evaluate(&values), engaged) {
            (Ok(Some(value)), _) => Answer::Value(value),
            (Ok(None), Some(fallback)) => Answer::Fallback(fallback),
            (Ok(None), None) => Answer::FormulaFailed("the result is nil".into()),
            (Err(error), _) => Answer::FormulaFailed(error.to_string()),
        }
    }

    /// `triggers` leaves out cpu and memory. With nothing else, an object is always active.
    pub fn assess(&self, triggers: &[TriggerState], replicas: i32) -> Assessment {
        let mut all = Assessment {
            active: triggers.is_empty(),
            ..Assessment::default()
        };
        let mut add = |answer, is_active: &dyn Fn(f64) -> bool| match answer {
            Answer::Value(value) => all.active |= is_active(value),
            Answer::Fallback(fallback) => {
                all.active |= fallback::replicas(&fallback, replicas) > self.idle_replicas
            }
            Answer::TriggerFailed(_) => all.failing = true,
            Answer::FormulaFailed(error) => (all.failing, all.formula_error) = (true, Some(error)),
        };
        match &self.modifiers {
            Some(m) => add(self.composite(m, triggers), &|value| {
                value > m.activation_target
            }),
            None => {
                for (position, trigger) in triggers.iter().enumerate() {
                    add(self.single(position, trigger), &|_| trigger.active);
                }
            }
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use shoal_api::ScaledObjectSpec;

    use super::*;

    /// Fallback, if any, begins at the third failure.
    fn policy(formula: Option<&str>, fallback: Option<(i32, &str)>) -> MetricPolicy {
        let trigger = |name| json!({"type": "prometheus", "name": name, "metadata": {}});
        let modifiers =
            |formula| json!({"formula": formula, "target": "2.5", "activationTarget": "3"});
        let fallback = fallback.map(|(replicas, behavior)| {
            json!({"failureThreshold": 2, "replicas": replicas, "behavior": behavior})
        });
        let spec: ScaledObjectSpec = serde_json::from_value(json!({
            "scaleTargetRef": {"name": "web"},
            "triggers": [trigger("a"), trigger("b")],
            "advanced": {"scalingModifiers": formula.map(modifiers)},
            "fallback": fallback,
        }))
        .unwrap();
        MetricPolicy {
            idle_replicas: 0,
            fallback: spec.fallback,
            modifiers: Modifiers::from_spec(&spec).unwrap().map(Box::new),
        }
    }

    /// `Err` holds the number of failures.
    fn triggers(reads: [Result<f64, u32>; 2]) -> Vec<TriggerState<'static>> {
        let state = |(name, read): (_, Result<f64, u32>)| TriggerState {
            name: Some(name),
            value: read.ok(),
            active: read.is_ok_and(|value| value > 0.0),
            failures: read.err().unwrap_or(0),
        };
        ["a", "b"].into_iter().zip(reads).map(state).collect()
    }

    fn verdict(policy: &MetricPolicy, reads: [Result<f64, u32>; 2]) -> (bool, bool) {
        let assessment = policy.assess(&triggers(reads), 0);
        (assessment.active, assessment.failing)
    }

    fn composite(policy: &MetricPolicy, reads: [Result<f64, u32>; 2]) -> Answer {
        policy.composite(policy.modifiers.as_ref().unwrap(), &triggers(reads))
    }

    #[test]
    fn a_failing_trigger_hides_no_healthy_one_and_is_never_idle() {
        let plain = policy(None, None);
        assert_eq!(verdict(&plain, [Ok(1.0), Err(9)]), (true, true));
        assert_eq!(verdict(&plain, [Ok(0.0), Err(9)]), (false, true));
        assert_eq!(verdict(&plain, [Ok(0.0), Ok(0.0)]), (false, false));
        assert!(plain.assess(&[], 0).active);
    }

    #[test]
    fn fallback_wakes_the_target_only_if_it_asks_for_replicas() {
        let to_3 = policy(None, Some((3, "static")));
        assert_eq!(verdict(&to_3, [Ok(0.0), Err(2)]), (false, true));
        assert_eq!(verdict(&to_3, [Ok(0.0), Err(3)]), (true, false));
        for none in [(0, "static"), (3, "currentReplicas")] {
            let policy = policy(None, Some(none));
            assert_eq!(verdict(&policy, [Ok(0.0), Err(3)]), (false, false));
        }
    }

    #[test]
    fn the_formula_alone_decides_activation() {
        let sum = policy(Some("a + b"), None);
        assert_eq!(verdict(&sum, [Ok(1.0), Ok(2.0)]), (false, false));
        assert_eq!(verdict(&sum, [Ok(2.0), Ok(2.0)]), (true, false));
        assert_eq!(verdict(&sum, [Ok(9.0), Err(1)]), (false, true));
    }

    #[test]
    fn a_formula_that_fails_is_an_error_and_not_a_zero() {
        let assessment = policy(Some("a / b"), None).assess(&triggers([Ok(1.0), Ok(0.0)]), 1);
        assert!(assessment.failing && assessment.formula_error.is_some());
    }

    #[test]
    fn fallback_bypasses_the_formula_or_feeds_it_nil() {
        let bypass = policy(Some("a ?? b"), Some((4, "static")));
        let fallback = Answer::Fallback(bypass.fallback.unwrap());
        assert_eq!(composite(&bypass, [Err(3), Ok(7.0)]), fallback);

        let feed = policy(Some("a ?? b"), Some((4, "scalingModifiers")));
        assert_eq!(
            composite(&feed, [Err(2), Ok(7.0)]),
            Answer::TriggerFailed(0)
        );
        assert_eq!(composite(&feed, [Err(3), Ok(7.0)]), Answer::Value(7.0));
        let fallback = Answer::Fallback(feed.fallback.unwrap());
        assert_eq!(composite(&feed, [Err(3), Err(3)]), fallback);
    }
}
