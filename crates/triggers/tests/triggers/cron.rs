//! The `cron` trigger, from outside. Its calendar is tested beside its code.

use shoal_backend::{Metric, Reading};

use crate::spec::{Spec, at};

fn cron(start: &str, end: &str) -> Spec {
    Spec::new("cron")
        .with("start", start)
        .with("end", end)
        .with("timezone", "Asia/Kolkata")
        .with("desiredReplicas", " 10.0 ")
}

#[tokio::test]
async fn the_metric_has_kedas_name_and_a_target_of_one() {
    let metrics = cron("0/10 6,7 ? * *", "30 20 * * 1-5")
        .scaler()
        .metrics()
        .await
        .unwrap();
    let name = "cron-Asia-Kolkata-0Sl106Cm7Qmxx-3020xx1-5".into();
    assert_eq!(metrics, [Metric { name, target: 1.0 }]);
}

#[tokio::test]
async fn the_window_is_judged_at_the_instant_of_the_poll() {
    let scaler = cron("0 9 * * 1-5", "0 17 * * *").scaler();
    for (friday_or_saturday, value, active) in [("03", 10.0, true), ("04", 0.0, false)] {
        let noon = format!("2025-01-{friday_or_saturday}T12:00+05:30");
        let reading = scaler.read(at(noon.parse().unwrap())).await.unwrap();
        assert_eq!(reading, Reading { value, active });
    }
}

#[test]
fn mistakes_are_refused_at_build_and_reported_at_admission() {
    let good = || cron("0 6 * * *", "0 20 * * *");
    for (spec, words) in [
        (
            good().with("timezone", "Mars/Olympus"),
            "`timezone` is \"Mars/Olympus\"",
        ),
        (good().with("start", "@daily"), "must have five fields"),
        (good().with("end", "0 24 * * *"), "its hour must be"),
        (good().with("end", "0 6 * * *"), "must differ"),
        (good().with("desiredReplicas", "0"), "above zero"),
        (
            good().metric_type("Utilization"),
            "must be AverageValue or Value",
        ),
    ] {
        assert_eq!(spec.check(), [spec.refused(words)]);
    }
}

#[test]
fn a_date_that_does_not_exist_gets_a_warning() {
    let warnings = cron("0 0 31 4,6 *", "0 20 * * *").built().warnings;
    assert!(warnings[0].contains("never open"), "{warnings:?}");
    assert!(
        cron("0 0 29 2 *", "0 0 31 2 mon")
            .built()
            .warnings
            .is_empty()
    );
}
