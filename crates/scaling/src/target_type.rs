//! How the HPA compares an external metric with its target.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum TargetType {
    /// The target is per replica: the HPA wants value / target replicas.
    #[default]
    AverageValue,
    /// The target is for the whole workload: the HPA multiplies its ready pods by value / target.
    Value,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetTypeError {
    #[error("Utilization is only for cpu and memory triggers; use AverageValue or Value")]
    Utilization,
    #[error("must be AverageValue or Value")]
    Unknown,
}

impl TargetType {
    /// Reads a `metricType` field.
    pub fn parse(metric_type: Option<&str>) -> Result<Self, TargetTypeError> {
        match metric_type.unwrap_or_default().trim() {
            "" | "AverageValue" => Ok(Self::AverageValue),
            "Value" => Ok(Self::Value),
            "Utilization" => Err(TargetTypeError::Utilization),
            _ => Err(TargetTypeError::Unknown),
        }
    }

    /// The name in an HPA's `target.type`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::AverageValue => "AverageValue",
            Self::Value => "Value",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_is_average_value_and_utilization_is_refused() {
        assert_eq!(TargetType::parse(None), Ok(TargetType::AverageValue));
        assert_eq!(TargetType::parse(Some("")), Ok(TargetType::AverageValue));
        assert_eq!(TargetType::parse(Some("Value ")), Ok(TargetType::Value));
        assert_eq!(
            TargetType::parse(Some("Utilization")),
            Err(TargetTypeError::Utilization)
        );
        assert_eq!(
            TargetType::parse(Some("Total")),
            Err(TargetTypeError::Unknown)
        );
    }
}
