//! Why an object is not let into the cluster.

use std::fmt::Display;

use shoal_scaling::Invalid;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The `reason` label of KEDA's error counter.
    pub reason: &'static str,
    pub fault: Invalid,
}

impl Refusal {
    pub fn new(reason: &'static str, field: &str, cause: impl Display) -> Self {
        let fault = Invalid::new(field, cause);
        Self { reason, fault }
    }
}

impl From<Invalid> for Refusal {
    fn from(fault: Invalid) -> Self {
        let reason = match fault.field.as_str() {
            "metadata.name" => "name-too-long",
            field if field.starts_with("spec.triggers") => "incorrect-triggers",
            field if field.starts_with("spec.fallback") => "incorrect-fallback",
            field if field.starts_with("spec.advanced.scalingModifiers") => "scaling-modifiers",
            field if field.ends_with("ReplicaCount") => "incorrect-replicas",
            _ => "incorrect-spec",
        };
        Self { reason, fault }
    }
}
