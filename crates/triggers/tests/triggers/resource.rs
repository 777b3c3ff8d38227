//! The `cpu` and `memory` triggers.

use shoal_backend::{ResourceMetric, ResourceTarget, Source};

use crate::spec::Spec;

fn metric(spec: &Spec) -> ResourceMetric {
    match spec.built().source {
        Source::Resource(metric) => metric,
        Source::External(_) => panic!("not a resource metric"),
    }
}

#[test]
fn utilization_may_be_that_of_one_container() {
    let spec = Spec::new("cpu")
        .metric_type("Utilization")
        .with("value", "60")
        .with("containerName", "app");
    let expected = ResourceMetric {
        resource: "cpu",
        container: Some("app".into()),
        target: ResourceTarget::Utilization(60),
    };
    assert_eq!(metric(&spec), expected);
    assert!(spec.built().warnings.is_empty());
}

#[test]
fn an_average_value_is_a_positive_quantity() {
    let spec = |value| {
        Spec::new("memory")
            .metric_type("AverageValue")
            .with("value", value)
    };
    for value in ["1Gi", "500m", "1.5", ".5k", "1e3", "12E-1", "+2M"] {
        let metric = metric(&spec(value));
        assert_eq!(
            (metric.resource, metric.target),
            ("memory", ResourceTarget::AverageValue(value.into()))
        );
    }
    for value in [
        "1GB", "1 Gi", "1K", "Mi", "0", "-1Gi", "1e", "1e3m", "inf", "NaN", "1..2", "9Ei",
    ] {
        spec(value).refused("a quantity above zero");
    }
}

#[test]
fn the_old_type_in_metadata_works_with_a_warning_and_yields_to_the_metric_type() {
    let old = Spec::new("cpu")
        .with("type", "Utilization")
        .with("value", "50");
    assert_eq!(metric(&old).target, ResourceTarget::Utilization(50));
    assert!(old.built().warnings[0].contains("`metricType`"));
    assert_eq!(old.check(), old.built().warnings);
    let both = old.metric_type("AverageValue");
    assert_eq!(
        metric(&both).target,
        ResourceTarget::AverageValue("50".into())
    );
}

#[test]
fn the_metric_type_must_be_stated_and_suit_the_value() {
    let cpu = |value| Spec::new("cpu").with("value", value);
    for (spec, words) in [
        (cpu("50"), "must be Utilization or AverageValue"),
        (
            cpu("50").metric_type("Value"),
            "must be Utilization or AverageValue",
        ),
        (cpu("500m").metric_type("Utilization"), "a whole percentage"),
        (cpu("0").metric_type("Utilization"), "a whole percentage"),
    ] {
        assert_eq!(spec.check(), [spec.refused(words)]);
    }
}
