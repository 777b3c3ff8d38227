//! A ScaledObject's `scalingModifiers`, checked and compiled.

use std::fmt::Display;

use shoal_api::ScaledObjectSpec;

use crate::rules::{given, is_resource};
use crate::{Formula, Invalid, TargetType};

/// The HPA counts in thousandths, so a smaller target would reach it as 0.
const SMALLEST_TARGET: f64 = 0.001;

/// The one metric that replaces an object's external metrics.
#[derive(Clone, Debug)]
pub struct Modifiers {
    pub formula: Formula,
    pub target: f64,
    pub activation_target: f64,
    pub metric_type: TargetType,
}

impl Modifiers {
    /// `None` when the object has no modifiers, or all their fields are empty.
    pub fn from_spec(spec: &ScaledObjectSpec) -> Result<Option<Self>, Invalid> {
        let advanced = spec.advanced.as_ref();
        let Some(written) = advanced.and_then(|advanced| advanced.scaling_modifiers.as_ref())
        else {
            return Ok(None);
        };
        let fields = [
            &written.formula,
            &written.target,
            &written.activation_target,
            &written.metric_type,
        ]
        .map(given);
        if fields == [None; 4] {
            return Ok(None);
        }
        let [formula, target, activation_target, metric_type] = fields;

        let formula = formula.ok_or_else(|| invalid("formula", "must be set"))?;
        let target = target.ok_or_else(|| invalid("target", "must be set"))?;
        let target = number(target)
            .filter(|target| *target >= SMALLEST_TARGET)
            .ok_or_else(|| {
                invalid(
                    "target",
                    format!("must be a number, {SMALLEST_TARGET} or more"),
                )
            })?;
        let activation_target = activation_target
            .map_or(Some(0.0), number)
            .ok_or_else(|| invalid("activationTarget", "must be a number"))?;
        let metric_type =
            TargetType::parse(metric_type).map_err(|cause| invalid("metricType", cause))?;

        let external = spec.triggers.iter().filter(|trigger| !is_resource(trigger));
        let names: Vec<_> = external
            .filter_map(|trigger| trigger.name.as_deref())
            .collect();
        let formula =
            Formula::compile(formula, &names).map_err(|cause| invalid("formula", cause))?;
        Ok(Some(Self {
            formula,
            target,
            activation_target,
            metric_type,
        }))
    }
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

fn invalid(field: &str, cause: impl Display) -> Invalid {
    Invalid::new(format!("spec.advanced.scalingModifiers.{field}"), cause)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn modifiers(written: Value) -> Result<Option<Modifiers>, Invalid> {
        let spec = json!({
            "scaleTargetRef": {"name": "shop"},
            "advanced": {"scalingModifiers": written},
            "triggers": [
                {"type": "kafka", "name": "lag", "metadata": {}},
                {"type": "cpu", "name": "busy", "metadata": {}},
            ],
        });
        Modifiers::from_spec(&serde_json::from_value(spec).unwrap())
    }

    #[test]
    fn empty_modifiers_are_no_modifiers() {
        for written in [
            json!(null),
            json!({}),
            json!({"formula": " ", "target": ""}),
        ] {
            assert!(modifiers(written).unwrap().is_none());
        }
    }

    #[test]
    fn stray_spaces_and_decimals_work() {
        let written = json!({"formula": " lag * 2\n", "target": " 10.0 ", "activationTarget": "1.5 ", "metricType": "Value"});
        let read = modifiers(written).unwrap().unwrap();
        assert_eq!(
            (read.target, read.activation_target, read.metric_type),
            (10.0, 1.5, TargetType::Value)
        );
        assert_eq!(read.formula.evaluate(&[("lag", Some(4.0))]), Ok(Some(8.0)));
    }

    #[test]
    fn a_fractional_target_is_kept_and_the_rest_has_defaults() {
        let read = modifiers(json!({"formula": "lag", "target": "0.5"}))
            .unwrap()
            .unwrap();
        assert_eq!(
            (read.target, read.activation_target, read.metric_type),
            (0.5, 0.0, TargetType::AverageValue)
        );
    }

    #[test]
    fn each_bad_field_is_named() {
        for (field, value) in [
            ("formula", ""),
            ("formula", "lag +"),
            ("formula", "lag + busy"),
            ("target", ""),
            ("target", "0"),
            ("target", "0.0001"),
            ("target", "inf"),
            ("target", "ten"),
            ("activationTarget", "NaN"),
            ("metricType", "Utilization"),
        ] {
            let mut written = json!({"formula": "lag", "target": "1"});
            written[field] = json!(value);
            let error = modifiers(written).unwrap_err();
            assert_eq!(
                error.field,
                format!("spec.advanced.scalingModifiers.{field}"),
                "{value}"
            );
        }
    }
}
