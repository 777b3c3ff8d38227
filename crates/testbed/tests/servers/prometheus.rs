//! A real Prometheus sees the gauges that a test sets.

use anyhow::{Result, ensure};
use shoal_testbed::{
    Prometheus,
    wait::{self, PATIENCE},
};

#[tokio::test]
async fn queries_follow_gauges_as_they_are_set_and_removed() -> Result<()> {
    let prometheus = Prometheus::start().await?;
    prometheus.set(r#"jobs{queue="mail"}"#, 1.5);
    prometheus.publish(r#"jobs{queue="print"}"#, 40.0).await?;
    assert_eq!(prometheus.query("sum(jobs)").await?, [41.5]);

    prometheus.remove(r#"jobs{queue="print"}"#);
    wait::until("one series to be left", PATIENCE, async || {
        let values = prometheus.query("jobs").await?;
        ensure!(values == [1.5], "{values:?}");
        Ok(())
    })
    .await
}
