//! The workloads that ScaledObjects scale: anything with a `/scale` subresource.

mod discovery;
mod feed;
mod replica_cache;
mod scale;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Resource,
    api::{ApiResource, DynamicObject, ListParams, PostParams, Request},
};
use parking_lot::Mutex;
use shoal_api::{ScaleTarget, ScaledObject};
use shoal_cluster::{Cluster, Error, Key, OrMissing, Priority, Unparsed, digest, is_name};
use shoal_proto::{FollowedWorkloads, WorkloadChanges};
use shoal_scaling::{Failure, Invalid};
use tokio_util::task::AbortOnDropHandle;

pub use self::replica_cache::Replicas;
use self::{discovery::Discovery, feed::Feed, scale::Scale};
use crate::{
    context::Context,
    controller::{Notifier, Record, Snapshot, call_failed},
    metrics::METRICS,
    pod::PodState,
};

const FIELD: &str = "spec.scaleTargetRef";
/// As KEDA's, so that a rule which has Argo CD ignore its counts covers Shoal's.
const FIELD_MANAGER: &str = "keda";

/// Between two checks of workloads that are probably in order: during an update, all shards make them at once.
const CHECK_EVERY: Duration = Duration::from_millis(25);

pub struct Targets {
    cluster: Cluster,
    discovery: Discovery,
    kinds: Mutex<HashMap<ApiResource, Weak<Kind>>>,
    last_check: Mutex<Instant>,
}

/// A kind of workload, watched for as long as some target is of it.
struct Kind {
    cluster: Cluster,
    resource: ApiResource,
    feed: Arc<Feed>,
    _watch: AbortOnDropHandle<()>,
}

impl Targets {
    pub fn new(cluster: Cluster) -> Self {
        Self {
            discovery: Discovery::new(cluster.clone()),
            kinds: Mutex::default(),
            last_check: Mutex::new(Instant::now()),
            cluster,
        }
    }

    /// A time for reading a replica count that nothing waits for.
    pub fn book_check(&self) -> Instant {
        let mut last = self.last_check.lock();
        *last = Instant::now().max(*last) + CHECK_EVERY;
        *last
    }

    /// The workload that `reference` names, which need not exist. `notifier` is told if it appears.
    pub async fn find(
        &self,
        reference: &ScaleTarget,
        notifier: &Arc<Notifier>,
    ) -> Result<Target, Failure> {
        let name = reference.name.trim();
        if !is_name(name) {
            return Err(
                Invalid::new("spec.scaleTargetRef.name", "is not the name of an object").into(),
            );
        }
        let kind = self.kind(self.discovery.resolve(reference).await?);
        let key = Key::new(notifier.key.namespace(), name);
        // Most targets are named like their ScaledObject, and can share its key.
        let key = if key == notifier.key {
            notifier.key.clone()
        } else {
            key
        };
        kind.feed.follow(key.clone(), notifier.clone());
        Ok(Target {
            kind,
            key,
            notifier: notifier.clone(),
        })
    }

    /// Takes in what the coordinator has seen of one kind.
    pub fn relay(&self, news: WorkloadChanges) -> FollowedWorkloads {
        let is_meant = |it: &ApiResource| it.api_version == "apps/v1" && it.kind == news.kind;
        let kinds = self.kinds.lock();
        let kind = kinds
            .iter()
            .find_map(|(resource, kind)| kind.upgrade().filter(|_| is_meant(resource)));
        kind.map(|it| it.feed.take_in(news)).unwrap_or_default()
    }

    fn kind(&self, resource: ApiResource) -> Arc<Kind> {
        let mut kinds = self.kinds.lock();
        if let Some(kind) = kinds.get(&resource).and_then(Weak::upgrade) {
            return kind;
        }
        let feed = Arc::new(Feed::default());
        let watch = feed.clone().run(self.cluster.clone(), resource.clone());
        let kind = Arc::new(Kind {
            cluster: self.cluster.clone(),
            resource: resource.clone(),
            feed,
            _watch: AbortOnDropHandle::new(tokio::spawn(watch)),
        });
        kinds.retain(|_, kind| kind.strong_count() > 0);
        kinds.insert(resource, Arc::downgrade(&kind));
        kind
    }
}

pub struct Target {
    kind: Arc<Kind>,
    key: Key,
    notifier: Arc<Notifier>,
}

impl Target {
    pub fn resource(&self) -> &ApiResource {
        &self.kind.resource
    }

    pub fn name(&self) -> &str {
        self.key.name()
    }

    pub fn namespace(&self) -> &str {
        self.key.namespace()
    }

    /// Tells this workload from any other in its namespace.
    pub fn digest(&self) -> u64 {
        digest((&self.resource().group, &self.resource().kind, self.name()))
    }

    /// Such as `apps/v1.Deployment`.
    pub fn full_kind(&self) -> String {
        format!("{}.{}", self.resource().api_version, self.resource().kind)
    }

    /// Has the object run whenever the count may have changed, and not only at its next poll.
    pub fn notify_of_changes(&self) {
        (self.kind.feed.cache.lock()).notify_of_changes(&self.key, &self.notifier);
    }

    /// Whether `reference`, from an object in the same namespace, names this workload.
    pub async fn is(&self, targets: &Targets, reference: &ScaleTarget) -> Result<bool, Failure> {
        if reference.name.trim() != self.name() {
            return Ok(false);
        }
        let ours = self.resource();
        match targets.discovery.resolve(reference).await {
            Ok(theirs) => Ok((&theirs.group, &theirs.kind) == (&ours.group, &ours.kind)),
            Err(failure) if failure.is_lasting() => Ok(false),
            Err(failure) => Err(failure),
        }
    }

    /// Asks the API server only if the count may have changed.
    pub async fn replicas(&self, priority: Priority) -> Result<Replicas, Failure> {
        match self.lookup(priority).await {
            Ok(Some(replicas)) => Ok(replicas),
            Ok(None) => Err(Failure::blocked(FIELD, format!("{self} doesn't exist"))),
            Err(error) => Err(call_failed(format!("{FIELD}: cannot read {self}"), &error)),
        }
    }

    /// Spares [`with_selector`](Self::with_selector) a call.
    pub fn keep_selector(&self) {
        self.kind.feed.cache.lock().keep_selector(&self.key);
    }

    /// Like [`replicas`](Self::replicas). A selector is in the status, so any change may be to that.
    pub async fn with_selector(&self) -> Result<Replicas, Failure> {
        let known = self.replicas(Priority::Scaling).await?;
        if known.selector.is_some() {
            return Ok(known);
        }
        self.kind.feed.cache.lock().forget(&self.key);
        self.replicas(Priority::Scaling).await
    }

    async fn lookup(&self, priority: Priority) -> Result<Option<Replicas>, Error> {
        let asked = match self.kind.feed.cache.lock().recall(&self.key) {
            Ok(known) => return Ok(known),
            Err(asked) => asked,
        };
        let replicas = self.fetch(priority).await?.map(Replicas::from);
        self.kind
            .feed
            .cache
            .lock()
            .learn(&self.key, asked, replicas.clone());
        Ok(replicas)
    }

    /// Sets the replica count, unless the workload has changed since `from` was read.
    pub async fn scale(
        &self,
        context: &Context,
        record: &Record<ScaledObject>,
        basis: &Snapshot,
        from: &Replicas,
        to: i32,
    ) -> Result<Replicas, Error> {
        let params = PostParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..PostParams::default()
        };
        // Whatever the outcome, what was known may no longer hold.
        let asked = self.kind.feed.cache.lock().forget(&self.key);
        let body = Scale::update(self.name(), from, to);
        let request = (self.path()).replace_subresource("scale", self.name(), &params, body);
        let request = Box::pin(self.send(request));
        let stored = record.write(context, basis, Priority::Scaling, request);
        let stored = Replicas::from(stored.await?);
        (self.kind.feed.cache.lock()).learn(&self.key, asked, Some(stored.clone()));
        METRICS.scale_writes.inc();
        Ok(stored)
    }

    /// Counted as the HPA counts them for a metric of type Value.
    pub async fn ready_pods(&self) -> Result<u32, Error> {
        let scale = self.fetch(Priority::Scaling).await?;
        let selector = scale.map(Scale::into_selector);
        let Some(selector) = selector.filter(|selector| !selector.is_empty()) else {
            return Ok(0);
        };
        let (cluster, params) = (
            &self.kind.cluster,
            ListParams::default().labels(&selector).match_any(),
        );
        let api = cluster.api::<Unparsed<Pod>>(self.key.namespace());
        let pods = cluster
            .call(
                Priority::Scaling,
                self.key.namespace(),
                Box::pin(api.list(&params)),
            )
            .await?;
        Ok(pods
            .iter()
            .filter(|pod| PodState::of(pod).is_ready())
            .count() as u32)
    }

    async fn fetch(&self, priority: Priority) -> Result<Option<Scale>, Error> {
        let request = Box::pin(self.send(self.path().get_subresource("scale", self.name())));
        self.kind
            .cluster
            .call(priority, self.key.namespace(), request)
            .await
            .or_missing()
    }

    fn path(&self) -> Request {
        Request::new(DynamicObject::url_path(
            self.resource(),
            Some(self.namespace()),
        ))
    }

    async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> kube::Result<Scale> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        self.kind.cluster.client().request(request).await
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.full_kind(), self.key)
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        self.kind
            .feed
            .cache
            .lock()
            .unfollow(&self.key, &self.notifier);
    }
}
