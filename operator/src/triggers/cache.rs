//! The scalers that are built at present, and the clients that they share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use foldhash::quality::RandomState;
use futures::{StreamExt, stream::BoxStream};
use jiff::Timestamp;
use moka::{Expiry, notification::RemovalCause, policy::EvictionPolicy, sync::Cache};
use parking_lot::Mutex;
use shoal_backend::{Backends, ErrorKind, Read, ReadError, Reading, Scaler, Settings};
use shoal_cluster::Cluster;
use shoal_credentials::{CredentialArgs, Resolver};
use shoal_scaling::poll::MetricSpec;
use tokio_util::task::AbortOnDropHandle;

use super::names::own_name;
use crate::{
    args::TriggerArgs,
    controller::{Notifier, Reason},
    metrics::METRICS,
};

const SWEEP: Duration = Duration::from_secs(3);

/// An object's uid and generation.
type Version = (Arc<str>, i64);

/// A trigger's scaler, or why it has none.
type Attempt = Result<Box<dyn Scaler>, ReadError>;

/// One object's scalers. They close once the cache and the reads under way have let go.
pub struct Scalers {
    /// By the trigger's position. cpu and memory need none.
    by_trigger: Box<[Option<Attempt>]>,
    _listeners: Box<[AbortOnDropHandle<()>]>,
}

impl Scalers {
    pub fn new(by_trigger: Box<[Option<Attempt>]>, handle: &Arc<CacheHandle>) -> Self {
        METRICS.scalers_built.inc();
        let mut listeners = Vec::new();
        for scaler in by_trigger.iter().flatten().flatten() {
            if let Some(pushes) = scaler.activations() {
                let notifier = handle.notifier.clone();
                listeners.push(listen(pushes, move || notifier.notify(Reason::Pushed)));
            }
            if let Some(changes) = scaler.metric_changes() {
                listeners.push(listen(changes, handle.renewer()));
            }
        }
        Self {
            _listeners: listeners.into(),
            by_trigger,
        }
    }

    pub async fn read(&self, spec: &MetricSpec, at: Timestamp) -> Result<Reading, ReadError> {
        let metric = own_name(&spec.metric);
        match self.by_trigger.get(spec.trigger).and_then(Option::as_ref) {
            // A metric that was defined without a scaler may have a made-up target.
            Some(Ok(scaler)) if !spec.unbuilt => scaler.read(Read { metric, at }).await,
            Some(Err(fault)) => Err(fault.clone()),
            _ => Err(ReadError::new(
                ErrorKind::Auth,
                "its HPA has yet to be brought up to date",
            )),
        }
    }
}

fn listen(
    pushes: BoxStream<'static, ()>,
    react: impl Fn() + Send + 'static,
) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(pushes.map(move |()| react()).collect()))
}

impl Drop for Scalers {
    fn drop(&mut self) {
        METRICS.scalers_closed.inc();
    }
}

struct Entry {
    /// Emptied on eviction, since moka may keep an evicted entry for a long time.
    scalers: Mutex<Option<Arc<Scalers>>>,
    notifier: Arc<Notifier>,
}

pub struct ScalerCache {
    entries: Cache<Version, Arc<Entry>, RandomState>,
    pub backends: Arc<Backends>,
    pub resolver: Arc<Resolver>,
}

impl ScalerCache {
    pub fn new(
        args: &TriggerArgs,
        settings: Settings,
        credentials: &CredentialArgs,
        cluster: &Cluster,
    ) -> anyhow::Result<Self> {
        let entries = Cache::builder()
            .max_capacity(args.scaler_cache_size)
            .eviction_policy(EvictionPolicy::lru())
            .expire_after(Jittered(args.scaler_ttl))
            .eviction_listener(|_, entry: Arc<Entry>, cause| close(&entry, cause))
            .build_with_hasher(RandomState::default());
        let backends = Arc::new(Backends::new(settings)?);
        Ok(Self {
            entries,
            resolver: Resolver::new(cluster.clone(), credentials)
                .with_backends(backends.clone())
                .into(),
            backends,
        })
    }

    pub async fn run(&self) {
        let sweep = async {
            loop {
                shoal_service::clock::next_tick(SWEEP).await;
                self.entries.run_pending_tasks();
                self.backends.sweep();
            }
        };
        tokio::join!(sweep, self.resolver.run());
    }

    pub fn len(&self) -> usize {
        self.entries.entry_count() as usize
    }
}

fn close(entry: &Entry, cause: RemovalCause) {
    drop(entry.scalers.lock().take());
    let cause = match cause {
        RemovalCause::Expired => {
            // Built anew at once, or pushes would go unheard until the next poll.
            entry.notifier.notify(Reason::Evicted);
            "expired"
        }
        RemovalCause::Size => {
            entry.notifier.note(Reason::Evicted);
            "size"
        }
        RemovalCause::Explicit | RemovalCause::Replaced => "removed",
    };
    METRICS.evictions.with_label_values(&[cause]).inc();
}

/// Objects that arrived together must not all be rebuilt together.
struct Jittered(Duration);

impl<K, V> Expiry<K, V> for Jittered {
    fn expire_after_create(&self, _: &K, _: &V, _: Instant) -> Option<Duration> {
        Some(self.0.mul_f64(0.8 + 0.4 * fastrand::f64()))
    }

    fn expire_after_update(
        &self,
        key: &K,
        value: &V,
        at: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        self.expire_after_create(key, value, at)
    }
}

/// One version's place in the cache. Dropping it empties the place.
pub struct CacheHandle {
    cache: Arc<ScalerCache>,
    version: Version,
    pub notifier: Arc<Notifier>,
    /// The scalers should be built again, though they may be used until then.
    outdated: AtomicBool,
}

impl CacheHandle {
    pub fn new(cache: Arc<ScalerCache>, version: Version, notifier: Arc<Notifier>) -> Self {
        Self {
            cache,
            version,
            notifier,
            outdated: AtomicBool::new(false),
        }
    }

    pub fn generation(&self) -> i64 {
        self.version.1
    }

    pub fn get(&self) -> Option<Arc<Scalers>> {
        self.cache
            .entries
            .get(&self.version)?
            .scalers
            .lock()
            .clone()
    }

    pub fn put(&self, scalers: Scalers) {
        let entry = Entry {
            scalers: Mutex::new(Some(scalers.into())),
            notifier: self.notifier.clone(),
        };
        self.cache
            .entries
            .insert(self.version.clone(), entry.into());
    }

    /// A function that has the scalers built anew, and does not keep them alive.
    pub fn renewer(self: &Arc<Self>) -> impl Fn() + Send + Sync + use<> {
        let handle = Arc::downgrade(self);
        move || {
            if let Some(handle) = handle.upgrade() {
                handle.set_outdated(true);
                handle.notifier.notify(Reason::Reconcile);
            }
        }
    }

    pub fn is_outdated(&self) -> bool {
        self.outdated.load(SeqCst)
    }

    pub fn set_outdated(&self, outdated: bool) {
        self.outdated.store(outdated, SeqCst);
    }
}

impl Drop for CacheHandle {
    fn drop(&mut self) {
        self.cache.entries.invalidate(&self.version);
    }
}
