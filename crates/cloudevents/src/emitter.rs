//! Follows the sources, and queues each notice for those that want it.

use std::sync::Arc;

use futures::{Stream, StreamExt, future::BoxFuture};
use jiff::Timestamp;
use kube::{Api, Resource, runtime::watcher::Config};
use parking_lot::Mutex;
use shoal_api::{CloudEventSource, ClusterCloudEventSource};
use shoal_backend::Settings;
use shoal_cluster::{
    Change, Cluster, Key, Unparsed,
    events::{Listener, Notice},
    watch,
};
use shoal_credentials::Resolver;
use shoal_service::WorkQueue;
use tokio::{sync::Notify, time::Instant};

use crate::{
    event::Event,
    metrics,
    sink::Sinks,
    source::{EventSource, SourceState},
    sources::EventSources,
};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "CloudEvents")]
pub struct CloudEventArgs {
    /// The cluster's name in CloudEvents, for sources that give none
    #[arg(
        long,
        env = "SHOAL_K8S_CLUSTER_NAME",
        default_value = "kubernetes-default"
    )]
    k8s_cluster_name: String,
}

/// Give it to a [`Recorder`](shoal_cluster::events::Recorder) as its listener, and [`run`](Self::run) it.
pub struct CloudEvents {
    cluster: Cluster,
    sinks: Sinks,
    pub(crate) sources: Arc<Mutex<EventSources>>,
    /// The sources that have something to send.
    pub(crate) queue: WorkQueue<Key>,
    /// Signalled when a queue may have become empty.
    pub(crate) queue_changed: Notify,
}

impl CloudEvents {
    /// `settings` are for the HTTP clients.
    pub fn new(args: &CloudEventArgs, cluster: Cluster, settings: Settings) -> Arc<Self> {
        let events = Arc::new(Self {
            sinks: Sinks::new(&args.k8s_cluster_name, cluster.namespace(), settings),
            cluster,
            sources: Arc::default(),
            queue: WorkQueue::default(),
            queue_changed: Notify::new(),
        });
        metrics::register(&events.sources);
        events
    }

    /// Lets sources log in to Event Grid. Call it before [`run`](Self::run), and run the resolver too.
    pub fn authenticate_with(&self, resolver: Arc<Resolver>) {
        self.sinks.resolver.get_or_init(|| resolver);
    }

    pub async fn run(&self) {
        let namespaced = self.cluster.watch(Config::default());
        let cluster_wide = watch(Api::all(self.cluster.client()), Config::default()).boxed();
        tokio::join!(
            self.follow::<CloudEventSource>(namespaced, false),
            self.follow::<ClusterCloudEventSource>(cluster_wide, true),
            self.deliver(),
        );
    }

    /// Every source, in the order of their keys.
    pub fn states(&self) -> Vec<SourceState> {
        self.sources.lock().states()
    }

    async fn follow<K: Resource>(
        &self,
        mut changes: impl Stream<Item = Change<Unparsed<K>>> + Unpin,
        cluster_wide: bool,
    ) {
        let mut loading = true;
        while let Some(change) = changes.next().await {
            // A refused watch holds nothing up: an installation that is confined to some
            // namespaces may not see ClusterCloudEventSources.
            let has_loaded = match change {
                Change::Applied(object) => {
                    self.apply(&object);
                    false
                }
                Change::Deleted(object) => {
                    self.sources.lock().all.remove(&Key::of(&object.metadata));
                    false
                }
                Change::Listed(listing) => {
                    let is_gone = |key: &Key| {
                        key.namespace().is_empty() == cluster_wide && listing.lacks(key)
                    };
                    self.sources.lock().all.retain(|key, _| !is_gone(key));
                    listing.complete
                }
                Change::Blind => true,
            };
            if has_loaded && std::mem::take(&mut loading) {
                let mut sources = self.sources.lock();
                for event in sources.loaded() {
                    self.route(&mut sources, event);
                }
            }
            self.sinks.sweep();
            self.queue_changed.notify_waiters();
        }
    }

    fn apply<K: Resource>(&self, object: &Unparsed<K>) {
        let key = Key::of(&object.metadata);
        let all = &mut self.sources.lock().all;
        let earlier = all.remove(&key);
        all.insert(key, EventSource::of(object, earlier, &self.sinks));
    }

    fn route(&self, sources: &mut EventSources, event: Arc<Event>) {
        for key in sources.route(event) {
            self.queue.add(key, Instant::now());
        }
    }
}

impl Listener for CloudEvents {
    fn hear(&self, notice: &Notice, time: Timestamp) {
        if let Some(event) = Event::of(notice, time) {
            self.route(&mut self.sources.lock(), event.into());
        }
    }

    fn flushed(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            loop {
                let queue_changed = self.queue_changed.notified();
                if self.sources.lock().is_idle() {
                    return;
                }
                queue_changed.await;
            }
        })
    }
}
