//! The connection to the API server.

use std::{
    fmt::Debug,
    path::PathBuf,
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::Context;
use clap::builder::BoolishValueParser;
use std::sync::atomic::Ordering::Relaxed;

use futures::{StreamExt, stream::BoxStream};
use kube::{
    Api, Client, Config, Resource,
    api::{ApiResource, ListParams, PostParams},
    config::Kubeconfig,
    core::{DynamicResourceScope, NamespaceResourceScope},
    runtime::watcher,
};
use prometheus::IntCounterVec;
use serde::{Serialize, de::DeserializeOwned};
use shoal_api::scope::{Scope, Selector};
use shoal_service::metrics;
use tokio::{sync::watch::Sender, time::timeout};
use tower::timeout::TimeoutLayer;

use crate::{
    Change, Error, Priority, Watchable, connections, observer, paged,
    throttle::Throttle,
    watch::{Cursor, LONGEST_SILENCE, Start, follow, merge},
};

/// How long any one call may take, once it has been admitted.
pub const CALL_LIMIT: Duration = Duration::from_secs(10);

static CALLS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metrics::counters(
        "shoal_api_calls_total",
        "Calls to the API server, apart from Leases, the table and watches.",
        &["priority", "code"],
    )
});

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Kubernetes")]
pub struct ClusterArgs {
    /// A kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, env = "SHOAL_KUBECONFIG")]
    kubeconfig: Option<PathBuf>,

    /// Shoal's own namespace, where its Leases and table live
    #[arg(long, env = "POD_NAMESPACE", default_value = "shoal")]
    namespace: String,

    /// The namespaces whose objects Shoal looks after, separated by commas [default: all]
    #[arg(long, env = "WATCH_NAMESPACE", value_delimiter = ',')]
    watch_namespace: Vec<String>,

    /// Look after only the namespaces whose labels match, as in team=shop
    #[arg(long, env = "SHOAL_NAMESPACE_SELECTOR")]
    namespace_selector: Option<Selector>,

    /// Look after only the ScaledObjects and ScaledJobs whose labels match
    #[arg(long, env = "SHOAL_OBJECT_SELECTOR")]
    object_selector: Option<Selector>,

    /// KEDA's name for --object-selector. An object must match both
    #[arg(long, env = "WATCH_LABEL_SELECTOR")]
    watch_label_selector: Option<Selector>,

    /// Requests a second to the API server. Leases and watches do not count
    #[arg(long, env = "SHOAL_KUBE_API_QPS", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    kube_api_qps: u32,

    /// Requests that may go at once after a quiet time
    #[arg(long, env = "SHOAL_KUBE_API_BURST", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
    kube_api_burst: u32,

    /// At the start, ask the API server about each permission, and stay unready while one is missing
    #[arg(long, env = "SHOAL_CHECK_PERMISSIONS")]
    check_permissions: bool,

    /// Change nothing, and report where Shoal would have done otherwise than the cluster did
    #[arg(long, env = "SHOAL_OBSERVE_ONLY", value_parser = BoolishValueParser::new())]
    observe_only: bool,
}

impl ClusterArgs {
    /// Reads the settings. Nothing is sent until the first call.
    pub async fn connect(&self) -> anyhow::Result<Cluster> {
        let mut config = match &self.kubeconfig {
            Some(path) => {
                let file = Kubeconfig::read_from(path)?;
                Config::from_custom_kubeconfig(file, &Default::default()).await?
            }
            None => Config::infer().await?,
        };
        // A retry could land after the fence that allowed the first attempt has closed.
        config.default_retry = false;
        let builder = connections::builder(config).context("cannot use the kubeconfig")?;
        let builder = builder.with_layer(&TimeoutLayer::new(LONGEST_SILENCE));
        Ok(self.with_client(match self.observe_only {
            true => builder
                .with_layer(&observer::guard(&self.namespace))
                .build(),
            false => builder.build(),
        }))
    }

    /// Like [`connect`](Self::connect), with a client that is already made.
    pub fn with_client(&self, client: Client) -> Cluster {
        let watched = self.watch_namespace.iter().map(|name| name.trim());
        let mut watched: Vec<_> = watched
            .filter(|n| !n.is_empty())
            .map(String::from)
            .collect();
        watched.sort();
        watched.dedup();
        let of_objects = (self.object_selector.iter()).chain(&self.watch_label_selector);
        let scope = Scope {
            watched: watched.clone(),
            namespace_selector: self.namespace_selector.clone().unwrap_or_default(),
            object_selector: Selector(of_objects.flat_map(|it| it.0.clone()).collect()),
            ..Scope::default()
        };
        Cluster(Arc::new(Inner {
            scope: Sender::new(scope.into()),
            client,
            namespace: self.namespace.clone(),
            watched,
            // To the API server even the question is a write.
            check_permissions: self.check_permissions && !self.observe_only,
            observe_only: self.observe_only,
            throttle: Throttle::new(self.kube_api_qps, self.kube_api_burst),
        }))
    }
}

#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

struct Inner {
    client: Client,
    namespace: String,
    /// Empty for all.
    watched: Vec<String>,
    scope: Sender<Arc<Scope>>,
    check_permissions: bool,
    observe_only: bool,
    throttle: Throttle,
}

impl Cluster {
    pub fn client(&self) -> Client {
        self.0.client.clone()
    }

    /// Shoal's own namespace.
    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    /// The namespaces that Shoal looks after. Empty for all.
    pub fn watched(&self) -> &[String] {
        &self.0.watched
    }

    /// Whether this installation only compares itself with another autoscaler.
    pub fn observes_only(&self) -> bool {
        self.0.observe_only
    }

    pub(crate) fn scope_sender(&self) -> &Sender<Arc<Scope>> {
        &self.0.scope
    }

    pub(crate) fn checks_permissions(&self) -> bool {
        self.0.check_permissions
    }

    pub fn api<K>(&self, namespace: &str) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.client(), namespace)
    }

    /// For a kind that is known only at run time. An empty namespace stands for the whole cluster.
    pub fn dynamic_api<K>(&self, resource: &ApiResource, namespace: &str) -> Api<K>
    where
        K: Resource<Scope = DynamicResourceScope, DynamicType = ApiResource>,
    {
        match namespace {
            "" => Api::all_with(self.client(), resource),
            _ => Api::namespaced_with(self.client(), namespace, resource),
        }
    }

    /// Puts a question to the API server, such as a TokenReview, and returns it with its status.
    pub async fn review<K>(&self, priority: Priority, review: K) -> Result<K, Error>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
    {
        let (api, params) = (Api::all(self.client()), PostParams::default());
        self.call(priority, "", api.create(&params, &review)).await
    }

    /// Sends `request` when the rate limit allows, and it is the turn of the `namespace` that it is
    /// made for. That is empty for Shoal's own calls.
    pub async fn call<T>(
        &self,
        priority: Priority,
        namespace: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        self.throttled(priority, namespace, within(CALL_LIMIT, request))
            .await
    }

    /// Like [`call`](Self::call), for a call that sets its own deadline and may decide, after the
    /// wait, not to go at all.
    pub async fn throttled<T>(
        &self,
        priority: Priority,
        namespace: &str,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        // Requests are large futures, and rare next to polls: keep them out of their callers' size.
        let call = Box::pin(call);
        let _permit = self.0.throttle.admit(priority, namespace).await;
        let outcome = call.await;
        let code = match &outcome {
            Ok(_) => "ok".into(),
            Err(Error::Fenced) => return outcome,
            Err(error) => {
                if let Some(pause) = error.retry_after() {
                    self.0.throttle.yield_for(pause);
                }
                error.code().map_or("none".into(), |code| code.to_string())
            }
        };
        let labels = [priority.name(), &code];
        CALLS.with_label_values(&labels).inc();
        outcome
    }

    /// Lists through `api`, with one call for each page.
    pub fn list<'a, K>(
        &'a self,
        priority: Priority,
        api: &'a Api<K>,
        params: ListParams,
    ) -> BoxStream<'a, Result<K, Error>>
    where
        K: Watchable,
    {
        let namespace = api.namespace().unwrap_or_default();
        let get =
            move |params| async move { self.call(priority, namespace, api.list(&params)).await };
        paged(params, get).boxed()
    }

    /// Watches a kind in every namespace that Shoal looks after.
    pub fn watch<K>(&self, config: watcher::Config) -> BoxStream<'static, Change<K>>
    where
        K: Watchable<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        let watch = |api| follow(api, config.clone(), Start::List, Cursor::default(), true);
        merge(self.watched_apis().into_iter().map(watch).collect()).boxed()
    }

    /// Like [`watch`](Self::watch), for a kind that is known only at run time. A tenant may have
    /// named it, so it does not make the process unready if its watch is stuck.
    pub fn watch_dynamic<K>(
        &self,
        resource: &ApiResource,
        config: watcher::Config,
    ) -> BoxStream<'static, Change<K>>
    where
        K: Watchable<Scope = DynamicResourceScope, DynamicType = ApiResource>,
    {
        let api = |namespace: &str| self.dynamic_api(resource, namespace);
        let watch = |it: &str| {
            follow(
                api(it),
                config.clone(),
                Start::List,
                Cursor::default(),
                false,
            )
        };
        merge(self.each_watched(watch)).boxed()
    }

    /// Like [`watch_dynamic`](Self::watch_dynamic), but it costs no list. It carries on from `cursor` and
    /// moves that along, or begins as if nothing existed. Watches of several namespaces leave it at 0.
    pub fn watch_from<K>(
        &self,
        resource: &ApiResource,
        cursor: &Cursor,
    ) -> BoxStream<'static, Change<K>>
    where
        K: Watchable<Scope = DynamicResourceScope, DynamicType = ApiResource>,
    {
        let watch = |namespace: &str| {
            let cursor = if namespace.is_empty() {
                cursor.clone()
            } else {
                Cursor::default()
            };
            let start = match cursor.load(Relaxed) {
                0 => Start::Now,
                version => Start::After(version),
            };
            follow(
                self.dynamic_api(resource, namespace),
                Default::default(),
                start,
                cursor,
                false,
            )
        };
        merge(self.each_watched(watch)).boxed()
    }

    pub(crate) fn watched_apis<K>(&self) -> Vec<Api<K>>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        self.each_watched(|namespace| match namespace {
            "" => Api::all(self.client()),
            _ => self.api(namespace),
        })
    }

    fn each_watched<T>(&self, make: impl Fn(&str) -> T) -> Vec<T> {
        match &*self.0.watched {
            [] => vec![make("")],
            watched => watched.iter().map(|namespace| make(namespace)).collect(),
        }
    }
}

/// Sends `request` at once, outside the rate limit, and gives it `limit` to finish.
pub async fn within<T>(
    limit: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, Error> {
    let answer = timeout(limit, request).await;
    Ok(answer.map_err(|_| Error::Timeout)??)
}
