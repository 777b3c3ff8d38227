//! What a review comes to: a refusal, or admission with warnings.

use std::fmt::Display;

use shoal_cluster::ParseError;
use shoal_scaling::Invalid;

/// The API server passes on 4096 characters of warnings, and past that cuts each at 256.
const MAX_WARNINGS: usize = 16;
const MAX_WARNING_CHARS: usize = 256;

/// The warnings of an admitted object, or why it is refused.
pub type Verdict = Result<Vec<String>, Refusal>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The `reason` label of KEDA's error counter.
    pub reason: &'static str,
    pub message: String,
}

impl Refusal {
    pub fn new(reason: &'static str, field: &str, cause: impl Display) -> Self {
        let message = format!("{field}: {cause}");
        Self { reason, message }
    }
}

impl From<Invalid> for Refusal {
    fn from(Invalid { field, cause }: Invalid) -> Self {
        let reason = match field.as_str() {
            "metadata.name" => "name-too-long",
            field if field.starts_with("spec.triggers") => "incorrect-triggers",
            field if field.starts_with("spec.fallback") => "incorrect-fallback",
            field if field.starts_with("spec.advanced.scalingModifiers") => "scaling-modifiers",
            field if field.ends_with("ReplicaCount") => "incorrect-replicas",
            _ => "incorrect-spec",
        };
        Self::new(reason, &field, cause)
    }
}

impl From<ParseError> for Refusal {
    fn from(error: ParseError) -> Self {
        Self {
            reason: "incorrect-spec",
            message: error.to_string(),
        }
    }
}

/// Cuts warnings down to what the API server passes on. It drops one with a control character.
pub fn fit(mut warnings: Vec<String>) -> Vec<String> {
    if warnings.len() > MAX_WARNINGS {
        let left_out = warnings.drain(MAX_WARNINGS - 1..).count();
        warnings.push(format!("and {left_out} more warnings"));
    }
    let one_line = |warning: &String| {
        let kept = warning.chars().take(MAX_WARNING_CHARS);
        kept.map(|c| if c.is_control() { ' ' } else { c }).collect()
    };
    warnings.iter().map(one_line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_are_cut_to_the_api_servers_limits_and_say_what_is_left_out() {
        let fitted = fit(vec!["é\n".repeat(500); 40]);
        assert_eq!(fitted[0], "é ".repeat(128));
        assert_eq!(fitted.last().unwrap(), "and 25 more warnings");
        assert!(fitted.concat().chars().count() <= 4096);
        assert_eq!(fit(vec!["short".into(); 16]), ["short"; 16]);
    }
}
