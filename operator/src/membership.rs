//! Holds the shard's Lease, follows the table, and leaves in good order.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, ResourceExt,
    api::{ListParams, ObjectMeta, PostParams},
};
use shoal_api::scope::KedaFacts;
use shoal_cluster::{Error, OrMissing, lease, table, within};
use shoal_service::first_of;
use shoal_sharding::{Member, MemberState, Ownership, Table};
use tokio::{sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{context::Context, controller::Slots, fence::Fence, metrics::METRICS, seat::Seat};

/// How long a stopping shard works on while it waits for the coordinator to move its slots.
/// The chart gives a pod 30 s, which must also cover giving up the Lease.
const DRAIN_LIMIT: Duration = Duration::from_secs(20);
/// How long the owners of incoming slots may be left waiting while their objects are listed.
const PREPARATION_LIMIT: Duration = Duration::from_secs(30);
/// Past this, a predecessor's Lease is left to run out.
const LOOKUP_LIMIT: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(500);

pub struct Membership<'a> {
    context: &'a Context,
    name: &'a str,
    address: String,
    duration: Duration,
    seat: Option<Seat>,
    /// How far the shard has got with listing ScaledObjects.
    slots: watch::Receiver<Slots>,
    /// The last table that was published.
    table: watch::Sender<Option<Arc<Table>>>,
}

impl<'a> Membership<'a> {
    pub fn new(
        context: &'a Context,
        name: &'a str,
        address: String,
        duration: Duration,
        slots: watch::Receiver<Slots>,
    ) -> Self {
        let seat = Seat::take(name, &address).inspect_err(|error| {
            tracing::info!(%error, "cannot prove that an earlier shard here has ended, so its Lease has to run out");
        });
        Self {
            seat: seat.ok(),
            context,
            name,
            address,
            duration,
            slots,
            table: watch::Sender::default(),
        }
    }

    /// Returns once the process is stopping and has given up its slots.
    pub async fn run(&self, stopping: &CancellationToken) {
        let (cluster, (published, keda)) =
            (&self.context.cluster, watch::channel(KedaFacts::default()));
        let tables = table::published(cluster).for_each(async |(table, keda)| {
            // Before the table, which may bring objects that KEDA has.
            if keda.beside.is_none() {
                cluster.note_keda(keda.clone());
            }
            published.send_replace(keda);
            self.table.send_replace(Some(table));
        });
        let lives = async {
            while !stopping.is_cancelled() {
                self.live(stopping).await;
            }
        };
        first_of([
            Box::pin(tables),
            Box::pin(crate::keda::follow(cluster, keda)),
            Box::pin(lives),
        ])
        .await;
    }

    /// One life, under an id of its own, until the Lease is lost or given up.
    async fn live(&self, stopping: &CancellationToken) {
        let fence = &self.context.fence;
        let id = format!("{}-{:012x}", self.name, fastrand::u64(..1 << 48));
        tracing::info!(shard = id, "joining");
        fence.ownership.send_replace(Ownership::new(id.clone()));
        let member = watch::Sender::new(Member {
            shard: Arc::new(shoal_sharding::Shard {
                id,
                name: self.name.into(),
                address: self.address.clone(),
            }),
            state: MemberState::Serving,
            acknowledged: None,
            is_preparing: false,
            predecessors: self.predecessors().await,
        });
        let mut lease = OwnLease {
            api: self.context.cluster.api(self.context.cluster.namespace()),
            label: lease::label(&self.context.cluster),
            duration: self.duration,
            seat: self.seat.as_ref().map(|it| it.id.clone()),
            stored: None,
        };

        let lost = tokio::select! {
            () = lease.keep(&member, fence) => true,
            () = self.obey_tables(&member) => false,
            () = self.report_prepared(&member) => false,
            () = drain(stopping, &member, fence) => false,
        };
        fence.ownership.send_replace(Ownership::new(String::new()));
        fence.settle().await;
        if lost {
            METRICS.leases_lost.inc();
            tracing::warn!("the Lease was taken or deleted, so every slot is dropped");
        } else {
            let mut member = member.borrow().clone();
            member.state = MemberState::Gone;
            if let Err(error) = lease.write(&member).await {
                tracing::warn!(%error, "cannot give the Lease up; it will expire");
            }
        }
    }

    /// The ids of the shards that had this one's seat, and whose Leases are still there.
    async fn predecessors(&self) -> Vec<String> {
        let (cluster, Some(seat)) = (&self.context.cluster, &self.seat) else {
            return Vec::new();
        };
        let (api, params) = (
            cluster.api::<Lease>(cluster.namespace()),
            ListParams::default(),
        );
        let leases = within(
            LOOKUP_LIMIT,
            api.list(&params.labels(lease::label(cluster))),
        )
        .await;
        let had_seat = |it: &Lease| it.annotations().get(lease::SEAT) == Some(&seat.id);
        leases
            .into_iter()
            .flatten()
            .filter(had_seat)
            .map(|it| it.name_any())
            .collect()
    }

    async fn obey_tables(&self, member: &watch::Sender<Member>) {
        let fence = &self.context.fence;
        let mut tables = self.table.subscribe();
        tables.mark_changed();
        while tables.changed().await.is_ok() {
            let Some(table) = tables.borrow_and_update().clone() else {
                continue;
            };
            let revision = table.revision();
            if fence
                .ownership
                .send_if_modified(|ownership| ownership.follow(table))
            {
                fence.settle().await;
                member.send_modify(|member| {
                    member.acknowledged = Some(revision);
                    member.is_preparing = !self.is_prepared(&self.slots.borrow());
                });
                let slots = fence.ownership.borrow().held().len();
                tracing::info!(epoch = %revision.epoch, slots, "following a new table");
            }
        }
    }

    /// Says in the Lease when the objects of the incoming slots are known, so that their owners may stop.
    async fn report_prepared(&self, member: &watch::Sender<Member>) {
        let (mut changes, mut slots) = (member.subscribe(), self.slots.clone());
        while changes.wait_for(|it| it.is_preparing).await.is_ok() {
            let prepared = slots.wait_for(|it| self.is_prepared(it));
            if timeout(PREPARATION_LIMIT, prepared).await.is_err() {
                tracing::warn!("taking slots over before their ScaledObjects have been listed");
            }
            member.send_if_modified(|it| std::mem::take(&mut it.is_preparing));
        }
    }

    fn is_prepared(&self, slots: &Slots) -> bool {
        let incoming = *self.context.fence.ownership.borrow().incoming();
        incoming.without(slots.listed()).is_empty()
    }
}

/// Once `stopping`, asks for the slots to be moved, and waits until they have been.
async fn drain(stopping: &CancellationToken, member: &watch::Sender<Member>, fence: &Fence) {
    stopping.cancelled().await;
    member.send_modify(|member| member.state = MemberState::Draining);
    let mut ownership = fence.ownership.subscribe();
    let moved = ownership.wait_for(|ownership| ownership.held().is_empty());
    if timeout(DRAIN_LIMIT, moved).await.is_err() {
        tracing::warn!("this shard's slots have not moved in time; leaving anyway");
    }
}

struct OwnLease {
    api: Api<Lease>,
    label: &'static str,
    duration: Duration,
    seat: Option<String>,
    /// `None` until the Lease has been made.
    stored: Option<ObjectMeta>,
}

#[derive(PartialEq)]
enum Held {
    Yes,
    Lost,
}

impl OwnLease {
    /// Renews on time, and at once when `member` changes. Returns when the Lease is lost.
    async fn keep(&mut self, member: &watch::Sender<Member>, fence: &Fence) {
        let mut changes = member.subscribe();
        let mut failing = false;
        loop {
            let member = changes.borrow_and_update().clone();
            let sent = Instant::now();
            let outcome = self.write(&member).await;
            match &outcome {
                Ok(Held::Lost) => return,
                // Nobody waits for a renewal, so nobody is woken.
                Ok(Held::Yes) => drop(fence.ownership.send_if_modified(|ownership| {
                    ownership.renewed(sent, self.duration);
                    false
                })),
                Err(_) if failing => {}
                Err(error) => tracing::warn!(%error, "cannot renew the Lease"),
            }
            failing = outcome.is_err();
            let pause = if failing { RETRY } else { self.duration / 4 };
            drop(timeout(pause, changes.changed()).await);
        }
    }

    async fn write(&mut self, member: &Member) -> Result<Held, Error> {
        match self.put(member).await {
            Err(error) if error.is_conflict() => {}
            Err(error) if error.is_not_found() && self.stored.is_some() => return Ok(Held::Lost),
            other => return other.map(|()| Held::Yes),
        }
        // The coordinator took it, it was deleted, or an earlier write of ours landed unanswered.
        let stored = within(self.call_limit(), self.api.get(&member.shard.id)).await;
        let is_ours = |stored: &Lease| {
            lease::decode(stored)
                .is_some_and(|heartbeat| heartbeat.member.state != MemberState::Gone)
        };
        let Some(stored) = stored.or_missing()?.filter(is_ours) else {
            return Ok(Held::Lost);
        };
        self.stored = Some(stored.metadata);
        self.put(member).await.map(|()| Held::Yes)
    }

    async fn put(&mut self, member: &Member) -> Result<(), Error> {
        let known = self.stored.clone().unwrap_or_default();
        let mut lease = lease::encode(self.label, member, self.duration, known.resource_version);
        // Without its uid, a PUT would make a deleted Lease again, whatever the resourceVersion.
        lease.metadata.uid = known.uid;
        (lease.annotations_mut()).extend(self.seat.clone().map(|it| (lease::SEAT.into(), it)));
        let (limit, params) = (self.call_limit(), PostParams::default());
        let stored = match self.stored {
            Some(_) => within(limit, self.api.replace(&member.shard.id, &params, &lease)).await?,
            None => within(limit, self.api.create(&params, &lease)).await?,
        };
        self.stored = Some(stored.metadata);
        Ok(())
    }

    /// Leaves time for a second attempt before the Lease expires.
    fn call_limit(&self) -> Duration {
        self.duration * 2 / 5
    }
}
