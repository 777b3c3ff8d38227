//! The same seeded metrics, played to a direct object and to one under the real HPA controller.
//!
//! The two act at different moments. So a value holds until both have come to rest and every
//! policy's period has passed, and then the counts that they went through must be the same.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use shoal_scaling::Milli;

use crate::scene::{Scene, play, until, with};

const MODES: [&str; 2] = ["hpa", "direct"];
/// The largest is past `maxReplicaCount`. Below 10 replicas, no step is near the tolerance's edge.
const LEVELS: [f64; 8] = [10.0, 20.0, 30.0, 40.0, 60.0, 70.0, 80.0, 150.0];

struct Case {
    name: &'static str,
    behavior: Value,
    /// The longest of the policies', in seconds.
    period: u64,
    metric_types: &'static [&'static str],
    levels: usize,
}

fn cases() -> Vec<Case> {
    let policy = |kind, value| json!({"type": kind, "value": value, "periodSeconds": 3});
    let rules = |window, select, pods, percent| {
        let policies = [policy("Pods", pods), policy("Percent", percent)];
        json!({"stabilizationWindowSeconds": window, "selectPolicy": select, "policies": policies})
    };
    let case = |name, behavior, period, metric_types, levels| Case {
        name,
        behavior,
        period,
        metric_types,
        levels,
    };
    let both = |up, down| json!({"scaleUp": up, "scaleDown": down});
    let average = &["AverageValue"][..];
    vec![
        case("plain", Value::Null, 2, average, 5),
        case(
            "defaults",
            json!({"scaleUp": {"selectPolicy": "Max"}}),
            15,
            average,
            2,
        ),
        case(
            "largest",
            both(rules(0, "Max", 2, 50), rules(3, "Max", 1, 40)),
            3,
            average,
            4,
        ),
        case(
            "smallest",
            both(rules(2, "Min", 3, 100), rules(0, "Min", 3, 50)),
            3,
            average,
            4,
        ),
        case(
            "disabled",
            both(rules(0, "Max", 2, 10), json!({"selectPolicy": "Disabled"})),
            15,
            average,
            2,
        ),
        case("two", Value::Null, 2, &["AverageValue", "AverageValue"], 4),
        case("value", Value::Null, 2, &["Value"], 4),
    ]
}

#[tokio::test]
async fn direct_scaling_goes_through_the_same_counts_as_the_hpa() -> Result<()> {
    play("differential", async |scene| {
        let compared = cases().into_iter().zip(1..).map(async |(case, seed)| {
            let compared = compare(scene, &case, seed).await;
            compared.with_context(|| format!("in the case {:?}", case.name))
        });
        try_join_all(compared).await.map(drop)
    })
    .await
}

async fn compare(scene: &Scene<'_>, case: &Case, seed: u64) -> Result<()> {
    let names = MODES.map(|mode| format!("{}-{mode}", case.name));
    let query = |name: &str, index: usize| format!("{name}/{index}");
    let mut trails = Vec::new();
    for (mode, name) in MODES.iter().zip(&names) {
        let triggers = case.metric_types.iter().enumerate().map(|(index, kind)| {
            with(
                scene.trigger(&query(name, index), 10.0),
                json!({"metricType": kind}),
            )
        });
        let mut spec = json!({"minReplicaCount": 1, "maxReplicaCount": 9, "triggers": triggers.collect::<Vec<_>>()});
        if !case.behavior.is_null() {
            spec["advanced"] =
                json!({"horizontalPodAutoscalerConfig": {"behavior": case.behavior}});
        }
        if case.metric_types == ["Value"] {
            scene.add_ready_pod(name, name).await?;
        }
        scene.workload_in(mode, name, 1, 10.0, spec).await?;
        trails.push(scene.trail(name).await?);
    }

    let mut values = vec![10.0; case.metric_types.len()];
    let changes = history(seed, case.levels).into_iter().enumerate();
    let changes = changes.map(|(step, value)| (step / 2 % case.metric_types.len(), value));
    let mut counts = Vec::new();
    for (index, value) in [(0, 10.0)].into_iter().chain(changes) {
        values[index] = value;
        names
            .iter()
            .for_each(|name| scene.backend.set(&query(name, index), value));
        let before = counts.len();
        let count = hpa_at_rest(scene, &names[0], &values).await?;
        counts = trails[0].up_to(count).await?;
        trails[1].up_to(count).await?;
        let polls = if counts.len() > before.max(1) {
            case.period + 2
        } else {
            3
        };
        scene.polls(&query(&names[1], 0), polls).await?;
        let direct = trails[1].up_to(count).await?;
        ensure!(
            counts == direct,
            "at {values:?}: the HPA {counts:?}, direct {direct:?}"
        );
    }
    println!("{}: {counts:?}", case.name);
    ensure!(counts.len() > 3, "too little happened: {counts:?}");
    Ok(())
}

/// High and low levels in turn, each followed by a rise that is within the tolerance.
fn history(seed: u64, levels: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    let levels =
        (0..levels).map(|step| LEVELS[random.usize(if step % 2 == 0 { 4..8 } else { 0..4 })]);
    levels
        .flat_map(|level| [level, level + level / 20.0])
        .collect()
}

/// The count, once the HPA has seen `values` and only its bounds hold it back.
async fn hpa_at_rest(scene: &Scene<'_>, name: &str, values: &[f64]) -> Result<i32> {
    until(
        format!("the HPA of {name} to rest at {values:?}"),
        async || {
            let hpa = scene.hpa(&format!("keda-hpa-{name}")).await?;
            let (status, count) = (&hpa["status"], scene.replicas(name).await?);
            ensure!(
                status["currentReplicas"] == count && status["desiredReplicas"] == count,
                "{status}"
            );
            for (index, value) in values.iter().enumerate() {
                let seen = &status["currentMetrics"][index]["external"]["current"];
                let amount =
                    |field: &str| Some(seen[field].as_str()?.parse::<Milli>().ok()?.to_f64());
                let total = amount("averageValue").map(|each| each * f64::from(count));
                ensure!(
                    total
                        .or(amount("value"))
                        .is_some_and(|it| (it - value).abs() < 0.1),
                    "{status}"
                );
            }
            let is_disabled = hpa["spec"]["behavior"]["scaleDown"]["selectPolicy"] == "Disabled";
            let mut waits = vec!["ScaleUpStabilized", "ScaleDownStabilized", "ScaleUpLimit"];
            waits.extend((!is_disabled).then_some("ScaleDownLimit"));
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            ensure!(
                conditions.all(|it| waits.iter().all(|wait| it["reason"] != *wait)),
                "{status}"
            );
            Ok(count)
        },
    )
    .await
}
