//! The shard's copy of one object, and the writes that change it.

use std::{
    marker::PhantomData,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{Patch, PatchParams, PostParams};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use shoal_api::{labels::FINALIZER, scope::Share};
use shoal_cluster::{
    Error, Key, Priority, Sharded, Unparsed,
    events::{Notice, Severity, Subject},
};
use shoal_policy::Policies;

use super::{Notifier, Reason, Snapshot};
use crate::{context::Context, fence::FenceToken};

const API_VERSION: &str = "keda.sh/v1alpha1";

pub struct Record<K> {
    pub uid: Arc<str>,
    pub token: FenceToken,
    pub notifier: Arc<Notifier>,
    latest: Mutex<Arc<Snapshot>>,
    /// Set when the object leaves the controller. A run that is under way may finish, but not write.
    retired: AtomicBool,
    /// Set once it is found out of scope. Others may act from then on, so only a fresh record resumes.
    is_aside: AtomicBool,
    kind: PhantomData<fn() -> K>,
}

impl<K: Sharded> Record<K> {
    pub(super) fn new(
        uid: Arc<str>,
        snapshot: Snapshot,
        token: FenceToken,
        notifier: Notifier,
    ) -> Self {
        Self {
            uid,
            token,
            notifier: notifier.into(),
            latest: Mutex::new(snapshot.into()),
            retired: AtomicBool::new(false),
            is_aside: AtomicBool::new(false),
            kind: PhantomData,
        }
    }

    /// The same object, for an owner that knows nothing else of it.
    pub(super) fn afresh(&self) -> Self {
        Self {
            uid: self.uid.clone(),
            token: self.token,
            notifier: self.notifier.clone(),
            latest: self.latest().into(),
            retired: AtomicBool::new(false),
            is_aside: AtomicBool::new(false),
            kind: PhantomData,
        }
    }

    pub fn key(&self) -> &Key {
        &self.notifier.key
    }

    pub fn latest(&self) -> Arc<Snapshot> {
        self.latest.lock().clone()
    }

    /// Takes in a version of the object that the watch shows.
    pub(super) fn absorb(&self, object: Unparsed<K>, policies: &Policies) {
        let mut latest = self.latest.lock();
        self.take_in(Snapshot::of(object, policies), &mut latest);
    }

    /// Like each look at the policies, this is under the lock, so that an older one cannot overtake it.
    pub(super) fn impose(&self, policies: &Policies) {
        let mut latest = self.latest.lock();
        if let Some(new) = latest.under(policies, self.key().namespace()) {
            *latest = new.into();
            self.notifier.notify(Reason::Reconcile);
        }
    }

    /// Moves `basis` on to the answer to a write. It keeps its manifest, so that a policy's edge meanwhile still fences what follows.
    fn advance(&self, basis: &mut Arc<Snapshot>, answer: Unparsed<K>, policies: &Policies) {
        let manifest = basis.manifest.clone();
        *basis = self.absorb_answer(answer, policies);
        if !Arc::ptr_eq(&basis.manifest, &manifest) {
            Arc::make_mut(basis).manifest = manifest;
        }
    }

    /// Takes in the answer to a write, which the watch may have overtaken with a later edit.
    fn absorb_answer(&self, object: Unparsed<K>, policies: &Policies) -> Arc<Snapshot> {
        let mut latest = self.latest.lock();
        let new = Snapshot::of(object, policies);
        match new.manifest.generation == latest.manifest.generation {
            true => self.take_in(new, &mut latest),
            false => new.into(),
        }
    }

    fn take_in(&self, mut new: Snapshot, latest: &mut Arc<Snapshot>) -> Arc<Snapshot> {
        let mut reason = Reason::Reconcile;
        if new.manifest.says_the_same(&latest.manifest) {
            new.manifest = latest.manifest.clone();
            if new.finalizers == latest.finalizers {
                reason = Reason::Decide;
            }
        }
        let new = Arc::new(new);
        if !new.precedes(latest) {
            *latest = new.clone();
            self.notifier.notify(reason);
        }
        new
    }

    pub(super) fn retire(&self) {
        self.retired.store(true, SeqCst);
    }

    /// Why the object is out of scope now, if it is.
    pub(super) fn exclusion(&self, context: &Context) -> Option<String> {
        let (scope, namespace) = (context.cluster.scope(), self.key().namespace());
        if scope.share(namespace) == Share::All {
            return None;
        }
        scope.exclusion(namespace, &self.latest().manifest.labels())
    }

    /// Why nothing may be done for the object, if that is so. It then stays so.
    pub fn stand_aside(&self, context: &Context) -> Option<Arc<str>> {
        let exclusion = self.exclusion(context);
        let was_aside = self.is_aside.fetch_or(exclusion.is_some(), SeqCst);
        let returning = || was_aside.then(|| "it has only just come back into scope".into());
        exclusion.map(Arc::from).or_else(returning)
    }

    pub fn is_aside(&self) -> bool {
        self.is_aside.load(SeqCst)
    }

    pub fn is_retired(&self) -> bool {
        self.retired.load(SeqCst)
    }

    /// Makes a write that follows from `basis`, unless the object has been edited, deleted,
    /// handed over or taken out of scope since.
    pub async fn write<T>(
        &self,
        context: &Context,
        basis: &Snapshot,
        priority: Priority,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        let is_current = || {
            !self.is_retired()
                && self.stand_aside(context).is_none()
                && Arc::ptr_eq(&self.latest.lock().manifest, &basis.manifest)
        };
        context
            .fence
            .write(
                self.token,
                priority,
                self.key().namespace(),
                is_current,
                request,
            )
            .await
    }

    /// Replaces the status by compare-and-swap on `snapshot`, which then becomes the result.
    pub async fn write_status(
        &self,
        context: &Context,
        snapshot: &mut Arc<Snapshot>,
        priority: Priority,
        status: &impl Serialize,
    ) -> Result<(), Error> {
        let (api, name) = (
            context.cluster.api(self.key().namespace()),
            self.key().name(),
        );
        let body = json!({
            "apiVersion": API_VERSION,
            "kind": K::KIND,
            "metadata": {"name": name, "resourceVersion": snapshot.version},
            "status": status,
        });
        let params = PostParams::default();
        let request = Box::pin(api.replace_subresource("status", name, &params, &body));
        let answer = self.write(context, snapshot, priority, request).await?;
        self.advance(snapshot, answer, &context.policies);
        Ok(())
    }

    /// Adds or removes KEDA's finalizer, if that changes anything.
    pub async fn set_finalizer(
        &self,
        context: &Context,
        snapshot: &mut Arc<Snapshot>,
        wanted: bool,
    ) -> Result<(), Error> {
        if snapshot.has_finalizer(FINALIZER) == wanted {
            return Ok(());
        }
        let others = snapshot
            .finalizers
            .iter()
            .map(String::as_str)
            .filter(|name| *name != FINALIZER);
        let finalizers: Vec<_> = others.chain(wanted.then_some(FINALIZER)).collect();
        let patch =
            json!({"metadata": {"resourceVersion": snapshot.version, "finalizers": finalizers}});
        let (patch, params) = (Patch::Merge(patch), PatchParams::default());
        let api = context.cluster.api(self.key().namespace());
        let request = Box::pin(api.patch(self.key().name(), &params, &patch));
        let answer = self
            .write(context, snapshot, Priority::Upkeep, request)
            .await?;
        self.advance(snapshot, answer, &context.policies);
        Ok(())
    }

    pub fn owner_reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: API_VERSION.into(),
            kind: K::KIND.into(),
            name: self.key().name().into(),
            uid: self.uid.to_string(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }

    pub fn subject(&self) -> Subject {
        Subject {
            api_version: API_VERSION,
            kind: K::KIND,
            key: self.key().clone(),
            uid: self.uid.clone(),
        }
    }

    pub fn inform(&self, context: &Context, reason: &'static str, message: impl Into<String>) {
        self.event(context, Severity::Normal, reason, message.into());
    }

    pub fn warn(&self, context: &Context, reason: &'static str, message: impl Into<String>) {
        self.event(context, Severity::Warning, reason, message.into());
    }

    fn event(&self, context: &Context, severity: Severity, reason: &'static str, message: String) {
        context.events.record(Notice {
            subject: self.subject(),
            severity,
            reason,
            message,
        });
    }
}

#[cfg(test)]
mod tests {
    use shoal_api::ScaledObject;

    use super::*;

    fn version(generation: i64, version: &str) -> Unparsed<ScaledObject> {
        let metadata = json!({"name": "web", "generation": generation, "resourceVersion": version});
        serde_json::from_str(&json!({"metadata": metadata}).to_string()).unwrap()
    }

    fn record(object: Unparsed<ScaledObject>, policies: &Policies) -> Record<ScaledObject> {
        let key = Key::new("shop", "web");
        let token = FenceToken {
            slot: key.slot(),
            epoch: serde_json::from_str("1").unwrap(),
        };
        Record::new(
            "uid".into(),
            Snapshot::of(object, policies),
            token,
            Notifier::new(key, Arc::default()),
        )
    }

    #[test]
    fn neither_a_late_answer_nor_a_late_watch_turns_the_object_back() {
        let policies = Policies::default();
        let record = record(version(1, "10"), &policies);
        record.absorb_answer(version(1, "12"), &policies);
        record.absorb(version(1, "11"), &policies);
        assert_eq!(&*record.latest().version, "12");
        record.absorb(version(2, "14"), &policies);
        record.absorb_answer(version(1, "13"), &policies);
        assert_eq!(&*record.latest().version, "14");
    }

    #[test]
    fn a_run_that_has_written_a_status_is_still_fenced_by_a_change_that_has_no_generation() {
        let policies = Policies::default();
        let record = record(version(1, "10"), &policies);
        let mut basis = record.latest();
        let is_current = |basis: &Snapshot| Arc::ptr_eq(&basis.manifest, &record.latest().manifest);
        record.advance(&mut basis, version(1, "11"), &policies);
        assert!(is_current(&basis));

        // As with a policy's edge, or a label that brings the object under one.
        let mut labelled = version(1, "12");
        labelled.metadata.labels = Some([("tier".into(), "batch".into())].into());
        record.advance(&mut basis, labelled, &policies);
        assert_eq!((&*basis.version, is_current(&basis)), ("12", false));
    }
}
