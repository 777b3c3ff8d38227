//! The chart's dashboard and alerts, against a Prometheus that scrapes Shoal.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::Value;
use shoal_testbed::{
    Prometheus,
    cluster::NAMESPACE,
    tools,
    wait::{self, PATIENCE},
};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/shoal");

pub async fn check(prometheus: &Prometheus) -> Result<()> {
    let read = |file| std::fs::read_to_string(format!("{CHART}/{file}"));
    let dashboard: Value = serde_json::from_str(&read("dashboards/shoal.json")?)?;
    let panels = dashboard["panels"].as_array().unwrap();
    let shown = async |query: &str| {
        let query = query
            .replace("$namespace", NAMESPACE)
            .replace("$__rate_interval", "1m");
        wait::until(format!("data for {query}"), PATIENCE, async || {
            let values = prometheus.query(&query).await?;
            ensure!(values.iter().any(|value| value.is_finite()), "{values:?}");
            Ok(values)
        })
        .await
    };
    for panel in panels.iter().filter(|panel| panel["type"] != "row") {
        for target in panel["targets"].as_array().unwrap() {
            shown(target["expr"].as_str().unwrap()).await?;
        }
    }

    let opening = |index: usize| panels[0]["targets"][index]["expr"].as_str().unwrap();
    assert_eq!(
        shown(opening(0)).await?.len(),
        2,
        "the shards, and only they"
    );
    assert_eq!(shown(opening(1)).await?, [f64::from(1 << 30)]);

    // promtool tests the rules on made-up series, which says nothing about their names.
    let alerts = read("alerts/shoal.yaml")?;
    let words = alerts.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let is_metric = |word: &&str| word.starts_with("shoal_") || word.starts_with("process_");
    for metric in words.filter(is_metric).collect::<BTreeSet<_>>() {
        shown(metric).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_alerts_pass_their_promtool_tests() -> Result<()> {
    if !tools::has_from_debian("promtool")? {
        return Ok(());
    }
    let mut promtool = std::process::Command::new("promtool");
    promtool.args(["test", "rules", &format!("{CHART}/alerts/shoal.test.yaml")]);
    tools::output(promtool).await.map(drop)
}
