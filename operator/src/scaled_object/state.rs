//! What the shard keeps of a ScaledObject, and what one run of it works with.

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;
use shoal_api::{ScaledObject, ScaledObjectSpec, ScaledObjectStatus};
use shoal_cluster::Key;
use shoal_scaling::{
    Failure, Mode, Pause, Retry,
    direct::Tuning,
    object::{self, Change, Policy, Purpose},
    status::Report,
};

use super::{
    hpa::Hpas,
    hpa_wait::HpaWait,
    rival::{Listings, Rival, Rivalry, Search},
};
use crate::{
    context::Context,
    controller::{HasTriggers, Phase, Reconciler, Record, Snapshot, StatusWriter},
    metrics::{Counts, ObjectMetrics},
    targets::{Replicas, Target, Targets},
    triggers::{ScalerCache, Triggers},
    usage::{KnownPods, UsageReader},
};

/// What all of a shard's ScaledObjects use together.
pub struct Shared {
    pub scalers: Arc<ScalerCache>,
    pub hpas: Hpas,
    pub targets: Targets,
    pub listings: Listings,
    /// For objects that do not name one.
    pub mode: Mode,
    pub has_external_metrics: bool,
    pub tuning: Arc<Tuning>,
    pub usage: UsageReader,
}

pub struct Object {
    pub record: Record<ScaledObject>,
    pub phase: Mutex<Phase<Plan>>,
    pub metrics: ObjectMetrics,
    pub hpa_wait: HpaWait,
    pub replicas: Mutex<Counts>,
    /// Only an explanation ever waits for this.
    pub(super) state: tokio::sync::Mutex<State>,
}

/// With its `Arc`'s counts, it fills one of the allocator's size classes. The next is 64 bytes larger.
const _: () = assert!(size_of::<Object>() <= 432);

/// A valid manifest, ready for use.
pub struct Plan {
    pub triggers: Arc<Triggers>,
    pub policy: Policy,
    pub(super) target: Arc<Target>,
}

impl HasTriggers for Plan {
    fn triggers(&self) -> &Arc<Triggers> {
        &self.triggers
    }
}

pub(super) struct State {
    pub decisions: object::State,
    pub reconciler: Reconciler,
    pub status: StatusWriter,
    /// Kept while the object is invalid or paused too, so that a missing workload is seen to appear.
    pub target: Option<Arc<Target>>,
    /// A digest of the last workload that was found, or 0.
    pub workload: u64,
    /// Built for a plan that has not come into force, because its HPA could not be written.
    pub unused_triggers: Option<Arc<Triggers>>,
    pub hpa: Option<Box<SyncedHpa>>,
    pub pods: Option<Box<KnownPods>>,
    pub original_replicas: Option<i32>,
    /// Where a policy's maximum holds the workload while the manifest is invalid.
    pub hold: Option<Pause>,
    pub rivalry: Rivalry,
    pub deletion: Retry,
}

/// The HPA as it was last found to be in order.
pub(super) struct SyncedHpa {
    pub key: Key,
    pub wanted: u64,
    /// Differs from `wanted` if a webhook or a person has added something.
    pub stored: u64,
}

/// One run of one object.
pub(super) struct Run<'a> {
    pub context: &'a Context,
    pub shared: &'a Shared,
    pub object: &'a Object,
    pub record: &'a Record<ScaledObject>,
    pub state: &'a mut State,
    /// The version that this run acts on.
    pub snapshot: Arc<Snapshot>,
    /// The count that this run has read or set.
    pub replicas: Option<Replicas>,
}

/// All that changes the cluster, or would.
pub(super) trait Executor {
    /// The mode to work in, for an object that asks for `asked`.
    fn mode(&self, asked: Mode) -> Mode;

    async fn remove_hpas(&mut self, run: &mut Run<'_>) -> Result<(), Failure>;

    async fn set_finalizer(&mut self, run: &mut Run<'_>, wanted: bool) -> Result<(), Failure>;

    /// What must be done before anything scales `target`. A paused object has no `policy`.
    async fn prepare(
        &mut self,
        run: &mut Run<'_>,
        spec: &ScaledObjectSpec,
        policy: Option<&Policy>,
        target: &Target,
    ) -> Result<(), Failure>;

    /// Gives the plan the HPA that it needs, or none.
    async fn install(
        &mut self,
        run: &mut Run<'_>,
        spec: &ScaledObjectSpec,
        plan: &Plan,
    ) -> Result<(), Failure>;

    async fn write_status(
        &mut self,
        run: &mut Run<'_>,
        report: Report,
        purpose: Purpose,
    ) -> Result<(), Failure>;

    async fn rest_hpa(&mut self, run: &mut Run<'_>, rests: bool) -> Result<(), Failure>;

    async fn scale(
        &mut self,
        run: &mut Run<'_>,
        change: Change,
        is_retry: bool,
    ) -> Result<(), Failure>;

    /// Lets a deleted object go. Returns when to try again.
    async fn finalize(&mut self, run: &mut Run<'_>) -> Option<Instant>;

    /// When it wants another run for its own sake.
    fn next_run(&self) -> Option<Instant> {
        None
    }
}

impl Run<'_> {
    /// The HPA's name according to the status.
    pub fn recorded_hpa(&self) -> Option<String> {
        self.snapshot.status::<ScaledObjectStatus>().hpa_name
    }

    /// What else scales `target` and comes first, as far as is known.
    pub async fn rival(
        &mut self,
        target: &Target,
        is_direct: bool,
    ) -> Result<Option<Rival>, Failure> {
        let search = Search {
            cluster: &self.context.cluster,
            targets: &self.shared.targets,
            listings: &self.shared.listings,
            key: self.record.key(),
            manifest: &self.snapshot.manifest,
            target,
        };
        self.state.rivalry.check(&search, is_direct).await
    }

    pub fn target(&self) -> Result<Arc<Target>, Failure> {
        let target = self.state.target.clone();
        target.ok_or_else(|| Failure::blocked("spec.scaleTargetRef", "has not been found"))
    }

    pub fn phase(&self) -> Phase<Plan> {
        self.object.phase.lock().clone()
    }
}
