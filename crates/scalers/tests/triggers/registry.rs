//! What is known of trigger types without building one.

use std::{env, fs};

use crate::spec::Spec;

#[test]
fn the_reference_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/triggers.md");
    let reference = shoal_scalers::reference();
    if env::var_os("SHOAL_REGENERATE").is_some_and(|value| value == "1") {
        fs::write(path, &reference).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == reference,
        "docs/triggers.md is stale: run this test with SHOAL_REGENERATE=1"
    );
}

#[test]
fn an_unknown_type_points_to_the_external_trigger() {
    let spec = Spec::new("promethues");
    let message = spec.refused("not supported");
    assert!(
        message.contains("`external`") && message.contains("`prometheus`"),
        "{message}"
    );
    assert_eq!(spec.check(), [message]);
    assert_eq!(shoal_scalers::keda_name("promethues"), None);
    assert_eq!(shoal_scalers::keda_name("memory"), Some("cpuMemoryScaler"));
}

#[test]
fn a_misspelt_key_is_named_beside_the_missing_one() {
    let spec = Spec::new("prometheus")
        .with("serverAdress", "http://127.0.0.1")
        .with("query", "up")
        .with("threshold", "1");
    let expected = [
        "`serverAddress` is missing: set it in metadata",
        "\"serverAdress\" is not a parameter: did you mean `serverAddress`?",
    ];
    assert_eq!(spec.check(), expected);
    spec.refused(&expected.join("; "));
}

#[test]
fn admission_misses_credentials_only_where_nothing_could_supply_them() {
    let bearer = Spec::prometheus("http://127.0.0.1").with("authModes", "bearer");
    assert!(bearer.check()[0].starts_with("`bearerToken` is missing"));
    assert!(bearer.auth("anything", "x").check().is_empty());
}

#[test]
fn only_variables_that_a_parameter_reads_are_asked_for() {
    let spec = Spec::prometheus("http://127.0.0.1")
        .with("awsAccessKeyIDFromEnv", " KEY ")
        .with("queryFromEnv", "QUERY");
    assert_eq!(spec.env_names(), ["KEY"]);
}

#[test]
fn the_types_that_the_reference_calls_missing_are_refused() {
    let reference = shoal_scalers::reference();
    let (_, list) = reference.split_once("can stand in for: ").unwrap();
    let missing: Vec<_> = list
        .lines()
        .next()
        .unwrap()
        .split('`')
        .skip(1)
        .step_by(2)
        .collect();
    for kind in &missing {
        assert!(
            shoal_scalers::check(kind, &Default::default(), None, false, false)[0]
                .contains("not supported")
        );
    }
    assert_eq!(
        missing.len() + reference.matches("\nTested against ").count(),
        76
    );
}
