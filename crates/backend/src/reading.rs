//! What one read of a backend gives.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub value: f64,
    pub active: bool,
}

impl Reading {
    /// The usual rule: active when the value is strictly above the activation threshold.
    pub fn active_above(value: f64, activation: f64) -> Self {
        let active = value > activation;
        Self { value, active }
    }
}
