//! Notices KEDA's operator, since two autoscalers must never work on the same objects.

use std::{collections::HashMap, pin::pin, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use shoal_cluster::{Change, Cluster, Key, watch_named};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

/// KEDA leaves its Lease behind. One that is first seen this far past its end is not waited for.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "KEDA")]
pub struct KedaArgs {
    /// Do nothing while a Lease of this name, in any namespace, is being renewed. Empty for no check
    #[arg(long, env = "SHOAL_KEDA_LEASE", default_value = "operator.keda.sh")]
    keda_lease: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence {
    Unknown,
    Absent,
    /// It holds this Lease.
    Running(Key),
}

pub struct Keda {
    lease: String,
    presence: watch::Sender<Presence>,
}

struct SeenLease {
    renewed: Option<Timestamp>,
    /// On this process's clock, since KEDA's may differ.
    live_until: Instant,
}

impl Keda {
    pub fn new(args: &KedaArgs) -> Self {
        let presence = match args.keda_lease.is_empty() {
            true => Presence::Absent,
            false => Presence::Unknown,
        };
        Self {
            lease: args.keda_lease.clone(),
            presence: watch::Sender::new(presence),
        }
    }

    /// For an observer, which is meant to run beside KEDA.
    pub fn ignored() -> Self {
        Self::new(&KedaArgs {
            keda_lease: String::new(),
        })
    }

    pub fn presence(&self) -> watch::Receiver<Presence> {
        self.presence.subscribe()
    }

    pub fn health(&self) -> Result<(), String> {
        match &*self.presence.borrow() {
            Presence::Absent => Ok(()),
            Presence::Unknown => Err(format!(
                "has not listed the Leases named {}, so cannot tell whether KEDA is running",
                self.lease
            )),
            Presence::Running(lease) => Err(format!(
                "KEDA's operator is running (it holds the Lease {lease}), so Shoal scales nothing. \
                 Stop KEDA as docs/migration.md describes: uninstalling its chart unprepared \
                 deletes every ScaledObject"
            )),
        }
    }

    pub async fn until(&self, condition: impl Fn(&Presence) -> bool) {
        drop(self.presence().wait_for(condition).await);
    }

    /// Runs `work` afresh for each stretch of time without KEDA.
    pub async fn while_absent(&self, work: impl AsyncFn()) {
        loop {
            self.until(|presence| *presence == Presence::Absent).await;
            tokio::select! {
                () = work() => return,
                () = self.until(|presence| *presence != Presence::Absent) => {}
            }
        }
    }

    /// Follows the Leases for ever.
    pub async fn follow(&self, cluster: &Cluster) {
        if self.lease.is_empty() {
            return std::future::pending().await;
        }
        let mut changes = pin!(watch_named(Api::all(cluster.client()), &self.lease));
        let mut seen = HashMap::<Key, SeenLease>::new();
        let mut listed = false;
        loop {
            let now = Instant::now();
            let live = seen.iter().filter(|(_, seen)| seen.live_until > now);
            let live = live.min_by_key(|(key, _)| key.namespace());
            let presence = match live {
                Some((key, _)) => Presence::Running(key.clone()),
                None if listed => Presence::Absent,
                None => Presence::Unknown,
            };
            self.presence
                .send_if_modified(|old| std::mem::replace(old, presence.clone()) != presence);

            let end = live.map(|(_, seen)| seen.live_until);
            let change = tokio::select! {
                biased;
                Some(change) = changes.next() => change,
                () = sleep_until(end.unwrap_or(now)), if end.is_some() => continue,
            };
            match change {
                Change::<Lease>::Applied(lease) => {
                    let key = Key::of(&lease.metadata);
                    let latest = SeenLease::of(lease, seen.get(&key));
                    seen.insert(key, latest);
                }
                Change::Deleted(lease) => drop(seen.remove(&Key::of(&lease.metadata))),
                Change::Listed(listing) => {
                    seen.retain(|key, _| !listing.lacks(key));
                    listed = true;
                }
                Change::Blind => listed = false,
            }
        }
    }
}

impl SeenLease {
    fn of(lease: Lease, last: Option<&Self>) -> Self {
        let spec = lease.spec.unwrap_or_default();
        let renewed = spec.renew_time.map(|time| time.0);
        let seconds = spec.lease_duration_seconds.unwrap_or(0).unsigned_abs();
        let duration = Duration::from_secs(seconds.into());
        let is_held = spec.holder_identity.is_some_and(|name| !name.is_empty());
        let is_recent = renewed.is_some_and(|at| at > Timestamp::now() - duration - CLOCK_SKEW);
        let now = Instant::now();
        let live_until = match last {
            _ if !is_held => now,
            Some(last) if last.renewed == renewed => last.live_until,
            None if !is_recent => now,
            _ => now + duration,
        };
        Self {
            renewed,
            live_until,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const DURATION: Duration = Duration::from_secs(15);

    fn lease(holder: &str, age: u64) -> Lease {
        let renewed = format!("{:.6}", Timestamp::now() - Duration::from_secs(age));
        let spec =
            json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed});
        serde_json::from_value(json!({"spec": spec})).unwrap()
    }

    fn left(seen: &SeenLease) -> Duration {
        seen.live_until - Instant::now()
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_that_was_left_behind_or_given_up_holds_nothing_up() {
        assert!(left(&SeenLease::of(lease("keda", 3600), None)).is_zero());
        assert!(left(&SeenLease::of(lease("", 0), None)).is_zero());
    }

    #[tokio::test(start_paused = true)]
    async fn a_renewal_counts_however_slow_kedas_clock_and_a_relist_does_not() {
        let first = SeenLease::of(lease("keda", 3600), None);
        let renewal = lease("keda", 3598);
        let second = SeenLease::of(renewal.clone(), Some(&first));
        assert_eq!(left(&second), DURATION);
        tokio::time::advance(DURATION).await;
        assert!(left(&SeenLease::of(renewal, Some(&second))).is_zero());
    }
}
