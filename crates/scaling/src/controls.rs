//! The annotations with which people pause scaling or force it.

use std::collections::BTreeMap;

use shoal_api::labels::{
    FORCE_ACTIVATION, PAUSED, PAUSED_REPLICAS, PAUSED_SCALE_IN, PAUSED_SCALE_OUT,
};

use crate::Invalid;

/// What a ScaledObject's annotations ask for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Controls {
    /// Scaling is stopped. True whenever `paused_replicas` is set, even under `paused: "false"`.
    pub paused: bool,
    pub paused_replicas: Option<i32>,
    pub scale_in_paused: bool,
    pub scale_out_paused: bool,
    pub force_activation: bool,
}

/// The object's owner meant to pause it, so a caller must not go on scaling.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct BadPausedReplicas(Invalid);

impl From<BadPausedReplicas> for Invalid {
    fn from(error: BadPausedReplicas) -> Self {
        error.0
    }
}

impl Controls {
    pub fn from_annotations(
        annotations: &BTreeMap<String, String>,
    ) -> Result<Self, BadPausedReplicas> {
        let paused_replicas = annotations
            .get(PAUSED_REPLICAS)
            .map(|text| replica_count(text))
            .transpose()?;
        Ok(Self {
            paused: paused_replicas.is_some() || is_on(annotations, PAUSED),
            paused_replicas,
            scale_in_paused: is_on(annotations, PAUSED_SCALE_IN),
            scale_out_paused: is_on(annotations, PAUSED_SCALE_OUT),
            force_activation: is_on(annotations, FORCE_ACTIVATION),
        })
    }
}

/// Whether a ScaledJob is paused. None of the other annotations applies to one.
pub fn job_is_paused(annotations: &BTreeMap<String, String>) -> bool {
    is_on(annotations, PAUSED)
}

/// As in KEDA, anything but a spelling of false is true: people write their reason as the value.
fn is_on(annotations: &BTreeMap<String, String>, name: &str) -> bool {
    annotations.get(name).is_some_and(|value| {
        !["false", "f", "0"]
            .iter()
            .any(|off| value.trim().eq_ignore_ascii_case(off))
    })
}

fn replica_count(text: &str) -> Result<i32, BadPausedReplicas> {
    let whole = match text.trim().split_once('.') {
        Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole,
        _ => text.trim(),
    };
    let count = whole.parse().ok().filter(|count| *count >= 0);
    count.ok_or_else(|| {
        let text: String = text.chars().take(32).collect();
        let cause = format!("must be a whole number, 0 or more, not {text:?}");
        BadPausedReplicas(Invalid::new(format!("annotation {PAUSED_REPLICAS}"), cause))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotated(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
        pairs
            .iter()
            .map(|&(name, value)| (name.into(), value.into()))
            .collect()
    }

    fn controls(pairs: &[(&str, &str)]) -> Controls {
        Controls::from_annotations(&annotated(pairs)).unwrap()
    }

    #[test]
    fn each_annotation_sets_only_its_own_control() {
        let none = Controls::default();
        assert_eq!(controls(&[("other", "true")]), none);
        assert_eq!(
            controls(&[(PAUSED, "true")]),
            Controls {
                paused: true,
                ..none
            }
        );
        assert_eq!(
            controls(&[(PAUSED_SCALE_IN, "true")]),
            Controls {
                scale_in_paused: true,
                ..none
            }
        );
        assert_eq!(
            controls(&[(PAUSED_SCALE_OUT, "true")]),
            Controls {
                scale_out_paused: true,
                ..none
            }
        );
        assert_eq!(
            controls(&[(FORCE_ACTIVATION, "true")]),
            Controls {
                force_activation: true,
                ..none
            }
        );
    }

    #[test]
    fn anything_but_a_spelling_of_false_is_true() {
        for value in ["false", "False", " FALSE\n", "f", "0"] {
            assert!(!controls(&[(PAUSED, value)]).paused, "{value:?}");
        }
        for value in ["true", "1", "", "until the migration ends"] {
            assert!(controls(&[(PAUSED, value)]).paused, "{value:?}");
        }
    }

    #[test]
    fn paused_replicas_beats_paused_false() {
        for (text, count) in [("0", 0), (" 3 ", 3), ("+3", 3), ("10.0", 10)] {
            let controls = controls(&[(PAUSED, "false"), (PAUSED_REPLICAS, text)]);
            assert_eq!(
                (controls.paused, controls.paused_replicas),
                (true, Some(count))
            );
        }
    }

    #[test]
    fn a_bad_replica_count_is_an_error_that_names_the_annotation() {
        for text in [
            "",
            ".",
            "-1",
            "1.5",
            "two",
            "2147483648",
            &"9".repeat(10_000),
        ] {
            let error = Controls::from_annotations(&annotated(&[(PAUSED_REPLICAS, text)]));
            let message = error.unwrap_err().to_string();
            assert!(
                message.contains(PAUSED_REPLICAS) && message.len() < 200,
                "{message}"
            );
        }
    }

    #[test]
    fn only_paused_pauses_a_scaled_job() {
        assert!(job_is_paused(&annotated(&[(PAUSED, "true")])));
        assert!(!job_is_paused(&annotated(&[(PAUSED, "false")])));
        assert!(!job_is_paused(&annotated(&[(PAUSED_REPLICAS, "0")])));
    }
}
