//! Keeps the table in step with the shards' Leases.
//!
//! Watches only say when to look. Each round reads the table and then the Leases afresh, in that
//! order, which is what [`next_table`] needs to be safe.

use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::ConfigMap};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, PostParams},
    runtime::watcher,
};
use shoal_api::scope::KedaFacts;
use shoal_cluster::{CALL_LIMIT, Change, Cluster, OrMissing, lease, table, watch, within};
use shoal_sharding::{
    DecodeError, Epoch, Grant, LeaseTracker, Member, MemberState, Revision, Slot, Table, next_table,
};
use tokio::time::{sleep, sleep_until};

use crate::{election::Election, metrics::METRICS};

/// A round runs at least this often, in case a watch has silently died.
const RESYNC: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(1);
const SCOPE_DELAY: Duration = Duration::from_millis(250);
/// Between rounds, so that the acknowledgements of many shards are taken together.
const REST: Duration = Duration::from_millis(25);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] shoal_cluster::Error),
    #[error(transparent)]
    Table(DecodeError),
}

pub async fn run(cluster: &Cluster, election: &Election) {
    let mut scopes = cluster.scopes();
    drop(scopes.wait_for(|scope| scope.keda.is_some()).await);
    let mut assigner = Assigner {
        cluster,
        label: lease::label(cluster),
        leases: cluster.api(cluster.namespace()),
        tables: cluster.api(cluster.namespace()),
        tracker: LeaseTracker::new(lease::DEFAULT_DURATION),
    };
    let selected = watcher::Config::default().labels(assigner.label);
    let mut leases = watch(assigner.leases.clone(), selected).boxed();
    let mut tables = table::changes(cluster).boxed();
    let mut next_round = Instant::now();
    loop {
        let due = (assigner.tracker.next_expiry()).map_or(next_round, |at| at.min(next_round));
        let is_news = tokio::select! {
            biased;
            Some(change) = leases.next() => match change {
                Change::Applied(lease) => lease::decode(&lease)
                    .is_some_and(|heartbeat| assigner.tracker.record(heartbeat, Instant::now())),
                _ => true,
            },
            Some(_) = tables.next() => true,
            // Not at once, since a tenant can cause any number of these.
            Ok(()) = scopes.changed() => {
                next_round = next_round.min(Instant::now() + SCOPE_DELAY);
                false
            }
            () = sleep_until(due.into()) => {
                next_round = Instant::now() + assigner.supervised_round(election).await;
                false
            }
        };
        if is_news {
            next_round = next_round.min(Instant::now() + REST);
        }
    }
}

struct Assigner<'a> {
    cluster: &'a Cluster,
    label: &'static str,
    leases: Api<Lease>,
    tables: Api<ConfigMap>,
    tracker: LeaseTracker,
}

impl Assigner<'_> {
    /// Runs a round, and says how long the next may wait.
    async fn supervised_round(&mut self, election: &Election) -> Duration {
        match self.round().await {
            Ok(()) => {
                election.report(None);
                RESYNC
            }
            // A shard renewed after all, or another coordinator was quicker.
            Err(Error::Api(error)) if error.is_conflict() => {
                sleep(REST).await;
                Duration::ZERO
            }
            Err(error) => {
                election.report(Some(format!("cannot assign slots: {error}")));
                self.tracker.restart_timers(Instant::now());
                RETRY
            }
        }
    }

    async fn round(&mut self) -> Result<(), Error> {
        let stored = within(CALL_LIMIT, self.tables.get(Table::NAME))
            .await
            .or_missing()?;
        let current = match stored.as_ref().map(table::decode).transpose() {
            Ok(current) => current,
            Err(error @ DecodeError::NewerFormat(_)) => return Err(Error::Table(error)),
            Err(error) => {
                tracing::warn!(%error, "replacing the table");
                None
            }
        };
        let selected = ListParams::default().labels(self.label);
        let leases = within(CALL_LIMIT, self.leases.list(&selected)).await?.items;
        let heartbeats = leases.iter().filter_map(lease::decode).collect();
        let now = Instant::now();
        let mut members = self.tracker.sync(current.as_ref(), heartbeats, now);
        measure(current.as_ref(), &members);
        let scope = self.cluster.scope();
        METRICS.note_scope(&scope);
        let keda = scope.keda.clone().unwrap_or_default();
        if keda.everywhere.is_some() {
            // With no shard to go to, every slot is given up and stays unowned.
            let serving = (members.iter_mut()).filter(|m| m.state == MemberState::Serving);
            serving.for_each(|member| member.state = MemberState::Draining);
        }

        // A taken Lease is still expired to the tracker, so the next round follows at once.
        for (id, _) in self.tracker.expired(now) {
            if let Some(lease) = leases.iter().find(|lease| lease.name_any() == id) {
                self.take(lease.clone()).await?;
            }
        }
        let fresh = Revision {
            origin: fastrand::u32(..),
            epoch: Epoch(jiff::Timestamp::now().as_millisecond().unsigned_abs()),
        };
        let over = stored.as_ref().and_then(|map| map.resource_version());
        if let Some(next) = next_table(current.as_ref(), &members, fresh) {
            self.store(&next, &keda, over).await?;
            announce(&next);
            return Ok(());
        }
        match (&current, &stored) {
            (Some(same), Some(map)) if table::keda(map) != keda => {
                self.store(same, &keda, over).await
            }
            _ => self.tidy(current.as_ref(), &members).await,
        }
    }

    /// Takes an expired Lease, unless its shard has renewed it since it was listed.
    async fn take(&self, mut lease: Lease) -> Result<(), Error> {
        lease.spec.get_or_insert_default().holder_identity = None;
        let (id, params) = (lease.name_any(), PostParams::default());
        within(CALL_LIMIT, self.leases.replace(&id, &params, &lease)).await?;
        tracing::warn!(shard = id, "its Lease expired");
        METRICS.expired_shards.inc();
        Ok(())
    }

    async fn store(
        &self,
        next: &Table,
        keda: &KedaFacts,
        over: Option<String>,
    ) -> Result<(), Error> {
        let (map, params) = (table::encode(next, keda, over), PostParams::default());
        match map.resource_version() {
            Some(_) => within(CALL_LIMIT, self.tables.replace(Table::NAME, &params, &map)).await?,
            None => within(CALL_LIMIT, self.tables.create(&params, &map)).await?,
        };
        Ok(())
    }

    /// Deletes the Leases of shards that are gone, once the table no longer names them.
    async fn tidy(&self, table: Option<&Table>, members: &[Member]) -> Result<(), Error> {
        let named = table.map(Table::shards).unwrap_or_default();
        for member in members {
            let id = &member.shard.id;
            if member.state == MemberState::Gone && named.iter().all(|shard| shard.id != *id) {
                let params = DeleteParams::default();
                within(CALL_LIMIT, self.leases.delete(id, &params))
                    .await
                    .or_missing()?;
            }
        }
        Ok(())
    }
}

fn announce(next: &Table) {
    let epoch = next.revision().epoch;
    let granted = next.slots_where(|grant| grant.epoch == epoch).len();
    let moving = next.slots_where(Grant::is_moving).len();
    METRICS.handovers.inc_by(granted as u64);
    tracing::info!(%epoch, shards = next.shards().len(), granted, moving, "published a table");
}

fn measure(table: Option<&Table>, members: &[Member]) {
    let serving = members.iter().filter(|m| m.state == MemberState::Serving);
    let owned = table.map_or(0, |table| table.slots_where(|_| true).len());
    let moving = table.map_or(0, |t| t.slots_where(Grant::is_moving).len());
    METRICS.shards.set(serving.count() as i64);
    METRICS.unowned_slots.set((Slot::COUNT - owned) as i64);
    METRICS.moving_slots.set(moving as i64);
}
