//! Metadata-only watches, one for each kind that some trigger depends on, or for each allowed name of a Secret.

use std::{borrow::Cow, collections::HashSet, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream, FuturesUnordered},
};
use kube::{
    Api, Client, Resource,
    api::ObjectMeta,
    core::{ApiResource, DynamicResourceScope},
    runtime::watcher::Config,
};
use serde::Deserialize;
use shoal_cluster::{Change, Cluster, Key, watch};
use tokio::time::{MissedTickBehavior, interval};

use crate::{
    index::Scope,
    source::{Kind, Version},
    store::Store,
};

/// A watch outlives its last user by this much or more, since starting anew lists the whole kind.
const LINGER: Duration = Duration::from_secs(5);

/// Never returns.
pub(crate) async fn run(cluster: &Cluster, store: &Store) {
    let mut followed = HashSet::new();
    let mut watches = FuturesUnordered::new();
    loop {
        for scope in store.index.scopes() {
            if followed.insert(scope.clone()) {
                watches.push(follow(cluster, store, scope));
            }
        }
        tokio::select! {
            Some(scope) = watches.next() => drop(followed.remove(&scope)),
            () = store.index.scope_added.notified() => {}
        }
    }
}

/// Returns once nothing depends on the scope.
async fn follow(cluster: &Cluster, store: &Store, scope: Scope) -> Scope {
    let mut changes = changes(cluster, &scope, &store.index.cluster_namespace);
    let mut ticks = interval(LINGER);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some(change) = changes.next() => report(store, &scope, change),
            _ = ticks.tick() => if store.index.retire(&scope) {
                return scope;
            },
        }
    }
}

fn changes(cluster: &Cluster, scope: &Scope, home: &str) -> BoxStream<'static, Change<Header>> {
    let Some(resource) = scope.kind.resource() else {
        return stream::pending().boxed();
    };
    let api = |client: Client, namespace: Option<&str>| match namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    };
    let config = Config {
        field_selector: (scope.name.as_ref()).map(|name| format!("metadata.name={name}")),
        ..Config::default()
    };
    if scope.kind == Kind::ClusterAuthentication {
        watch(api(cluster.client(), None), config).boxed()
    } else if scope.cluster_objects {
        watch(api(cluster.client(), Some(home)), config).boxed()
    } else {
        cluster.watch_with(config, api)
    }
}

/// Every list is compared with what was read, so nothing is lost before or between watches.
fn report(store: &Store, scope: &Scope, change: Change<Header>) {
    let note_version = |header: &Header, version| {
        if let Some(tracked) = store.index.get(scope, &Key::of(header.meta())) {
            store.note_version(&tracked, version);
        }
    };
    match change {
        Change::Applied(header) => note_version(&header, scope.kind.version(header.meta())),
        Change::Deleted(header) => note_version(&header, Version::Absent),
        Change::Listed(listing) => {
            for tracked in store.index.all(scope) {
                if listing.lacks(&tracked.source.key) {
                    store.note_version(&tracked, Version::Absent);
                }
            }
        }
        Change::Blind => {}
    }
}

/// The identity and version of an object of any kind. Its other metadata is skipped: annotations
/// can hold a copy of a Secret, and `managedFields` can nest too deeply to parse.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Envelope")]
pub(crate) struct Header(ObjectMeta);

#[derive(Deserialize)]
struct Envelope {
    metadata: Identity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
}

impl From<Envelope> for Header {
    fn from(Envelope { metadata }: Envelope) -> Self {
        Self(ObjectMeta {
            name: metadata.name,
            namespace: metadata.namespace,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            ..ObjectMeta::default()
        })
    }
}

impl Resource for Header {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn metadata_api() -> bool {
        true
    }

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.kind)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.group)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.version)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.plural)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.0
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0
    }
}
