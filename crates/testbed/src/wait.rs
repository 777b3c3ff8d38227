//! Waits on conditions, and says what was awaited and last seen when one never comes.

use std::{fmt::Display, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use tokio::time::{Instant, sleep, timeout_at};

/// A timeout for anything that should take seconds. Only a failure waits this long, so it is
/// generous enough for a small, busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

const INTERVAL: Duration = Duration::from_millis(100);

/// Repeats `probe` until it returns `Ok`. Its error describes what it saw instead, as in
/// `ensure!(replicas == 4, "{replicas} replicas")`.
pub async fn until<T>(
    what: impl Display,
    timeout: Duration,
    mut probe: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + timeout;
    let mut last_seen = anyhow!("no answer");
    while Instant::now() < deadline {
        match timeout_at(deadline, probe()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(seen)) => last_seen = seen,
            Err(_) => break,
        }
        sleep(INTERVAL).await;
    }
    bail!("waited {timeout:?} for {what}; last seen: {last_seen:#}")
}

/// Repeats `probe` for `duration`, and fails the first time that it does.
pub async fn throughout(
    what: impl Display,
    duration: Duration,
    mut probe: impl AsyncFnMut() -> Result<()>,
) -> Result<()> {
    let start = Instant::now();
    loop {
        probe().await.with_context(|| {
            let held = start.elapsed();
            format!("expected {what} for {duration:?}, but it ended after {held:.1?}")
        })?;
        if start.elapsed() >= duration {
            return Ok(());
        }
        sleep(INTERVAL).await;
    }
}

#[cfg(test)]
mod tests {
    use anyhow::ensure;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_timeout_names_the_last_answer_even_if_the_probe_then_hangs() {
        let mut replicas = 0;
        let outcome = until::<()>("4 replicas", Duration::from_secs(5), async || {
            replicas += 1;
            ensure!(replicas > 2, "{replicas} replicas");
            std::future::pending().await
        });
        assert_eq!(
            outcome.await.unwrap_err().to_string(),
            "waited 5s for 4 replicas; last seen: 2 replicas"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn one_lapse_fails_a_condition_that_must_hold_throughout() {
        let mut probes = 0;
        let outcome = throughout("calm", Duration::from_secs(5), async || {
            probes += 1;
            ensure!(probes != 3, "a lapse");
            Ok(())
        });
        let message = format!("{:#}", outcome.await.unwrap_err());
        assert!(message.ends_with("after 200.0ms: a lapse"), "{message}");
    }
}
