//! Picks the coordinator that works.
//!
//! The election only saves effort. Two may briefly both lead, which is safe: labels follow from
//! names, and the table and the shards' Leases are written by compare-and-swap.

use std::time::Duration;

use anyhow::Context;
use kube_leader_election::{LeaseLock, LeaseLockParams, LeaseLockResult};
use parking_lot::Mutex;
use shoal_cluster::Cluster;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::metrics::METRICS;

const LEASE: &str = "shoal-coordinator";
const DURATION: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_millis(2500);
const CAMPAIGN_EVERY: Duration = Duration::from_secs(1);
/// Short, since a failed round is also how the leader learns of an API outage. It then starts a new
/// term, in which every shard has a whole Lease duration to show that it lives.
const ROUND_LIMIT: Duration = Duration::from_secs(3);

pub struct Election {
    lock: LeaseLock,
    /// Why the last round failed.
    fault: Mutex<Option<String>>,
    /// Why the leader cannot do its work.
    leader_fault: Mutex<Option<String>>,
}

impl Election {
    pub fn new(cluster: &Cluster, name: &str) -> Self {
        let params = LeaseLockParams {
            lease_name: LEASE.into(),
            holder_id: name.into(),
            lease_ttl: DURATION,
        };
        Self {
            lock: LeaseLock::new(cluster.client(), cluster.namespace(), params),
            fault: Mutex::new(Some("has not reached the API server yet".into())),
            leader_fault: Mutex::default(),
        }
    }

    /// A standby is healthy if it could take over.
    pub fn health(&self) -> Result<(), String> {
        let fault = self.fault.lock().clone();
        fault
            .or_else(|| self.leader_fault.lock().clone())
            .map_or(Ok(()), Err)
    }

    /// Lets the leader's work say how it fares.
    pub fn report(&self, fault: Option<String>) {
        note(&self.leader_fault, fault);
    }

    /// Runs `lead` afresh for each term, until `stopping`.
    pub async fn run(&self, stopping: &CancellationToken, lead: impl AsyncFn()) {
        let terms = async {
            loop {
                while !self.round().await {
                    sleep(CAMPAIGN_EVERY).await;
                }
                tracing::info!("leading");
                METRICS.leading.set(1);
                tokio::select! {
                    () = lead() => {}
                    () = self.hold() => {}
                }
                tracing::info!("no longer leading");
                METRICS.stand_by();
                self.report(None);
            }
        };
        stopping.run_until_cancelled(terms).await;
        if METRICS.leading.get() == 1
            && !matches!(
                timeout(ROUND_LIMIT, self.lock.step_down()).await,
                Ok(Ok(()))
            )
        {
            tracing::warn!("cannot step down; a standby takes over when the Lease expires");
        }
    }

    async fn hold(&self) {
        loop {
            sleep(RENEW_EVERY).await;
            if !self.round().await {
                return;
            }
        }
    }

    /// Whether this process leads.
    async fn round(&self) -> bool {
        let answer = timeout(ROUND_LIMIT, self.lock.try_acquire_or_renew()).await;
        let outcome = answer
            .context("no answer in time")
            .and_then(|result| Ok(result?));
        let fault = outcome.as_ref().err();
        note(
            &self.fault,
            fault.map(|error| format!("cannot take part in the election: {error}")),
        );
        matches!(outcome, Ok(LeaseLockResult::Acquired(_)))
    }
}

/// Keeps the latest fault, and logs the first of a run.
fn note(slot: &Mutex<Option<String>>, fault: Option<String>) {
    let mut slot = slot.lock();
    if let (None, Some(fault)) = (&*slot, &fault) {
        tracing::warn!("{fault}");
    }
    *slot = fault;
}
