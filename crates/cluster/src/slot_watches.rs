//! Watches of what belongs to some slots, which carry on from earlier watches of those slots.
//!
//! A selector cannot be changed, so each change of slots takes a new watch. Listing again for it would
//! have the API server go through every object of the kind, for every shard.

use std::{
    collections::HashMap,
    future::ready,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use futures::{StreamExt, stream::BoxStream};
use kube::{
    ResourceExt,
    api::ObjectMeta,
    core::NamespaceResourceScope,
    runtime::watcher::{Config, ListSemantic},
};
use parking_lot::Mutex;
use shoal_api::labels::SLOT;
use shoal_sharding::{Slot, SlotSet};

use crate::{
    Change, Cluster, Watchable,
    watch::{Cursor, Start, follow, merge},
};

pub struct SlotWatches {
    cluster: Cluster,
    progress: Mutex<HashMap<Subject, Vec<Part>>>,
}

/// A watch's path, and its selector unless that is of slots.
type Subject = (String, Option<String>);

/// Slots whose changes have been dealt with up to the same version.
struct Part {
    slots: SlotSet,
    /// Of their last watch, which may have begun earlier for the sake of other slots.
    cursor: Cursor,
    /// The version that they had reached before that.
    floor: u64,
}

/// Objects that have no slot label, and that the caller sorts out itself.
pub struct Unlabelled<'a> {
    pub selector: &'a str,
    pub slot_of: fn(&ObjectMeta) -> Option<Slot>,
    /// Whether to list them even if an earlier watch could be carried on.
    pub is_afresh: bool,
}

impl SlotWatches {
    pub fn new(cluster: Cluster) -> Self {
        let progress = Mutex::default();
        Self { cluster, progress }
    }

    /// Has the next watch of any of `slots` begin with a list.
    pub fn forget(&self, slots: SlotSet) {
        self.progress
            .lock()
            .values_mut()
            .for_each(|parts| remove(parts, slots));
    }

    /// The same, for every kind but `K`.
    pub fn forget_all_but<K: Watchable<DynamicType = ()>>(&self, slots: SlotSet) {
        let (mut progress, kept) = (self.progress.lock(), K::plural(&()));
        let others = progress
            .iter_mut()
            .filter(|((path, _), _)| !path.ends_with(&*kept));
        others.for_each(|(_, parts)| remove(parts, slots));
    }

    /// The slots that some watch may have missed changes of, because it is listing or failing.
    pub fn behind(&self) -> SlotSet {
        let progress = self.progress.lock();
        (progress.values().flatten())
            .filter(|part| part.cursor.load(Relaxed) == 0)
            .fold(SlotSet::default(), |all, part| all.union(&part.slots))
    }

    /// Watches what carries the label of one of `slots`. Unless `lists` may be of any version,
    /// some API servers read every object of the kind from etcd for each.
    pub fn labelled<K>(&self, slots: SlotSet, lists: ListSemantic) -> BoxStream<'static, Change<K>>
    where
        K: Watchable<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        let slot_of = |it: &ObjectMeta| it.labels.as_ref()?.get(SLOT)?.parse().ok();
        self.watch(slots, None, slot_of, false, lists)
    }

    pub fn unlabelled<K>(&self, slots: SlotSet, which: Unlabelled) -> BoxStream<'static, Change<K>>
    where
        K: Watchable<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        self.watch(
            slots,
            Some(which.selector),
            which.slot_of,
            which.is_afresh,
            ListSemantic::MostRecent,
        )
    }

    fn watch<K>(
        &self,
        slots: SlotSet,
        selector: Option<&str>,
        slot_of: fn(&ObjectMeta) -> Option<Slot>,
        is_afresh: bool,
        lists: ListSemantic,
    ) -> BoxStream<'static, Change<K>>
    where
        K: Watchable<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        let config = Config::default()
            .labels(selector.unwrap_or(&format!("{SLOT} in ({slots})")))
            .list_semantic(lists);
        let mut progress = self.progress.lock();
        let watches = self.cluster.watched_apis::<K>().into_iter().map(|api| {
            let key = (api.resource_url().into(), selector.map(String::from));
            let parts = progress.entry(key).or_default();
            let mut reached = reached(parts, slots)
                .filter(|_| !is_afresh)
                .unwrap_or_default();
            let from = reached.iter().map(|(_, version)| *version).min();
            let cursor = Cursor::new(AtomicU64::new(from.unwrap_or(0)));

            remove(parts, slots);
            let floors = from.map_or(vec![(slots, 0)], |_| reached.clone());
            parts.extend(floors.into_iter().map(|(slots, floor)| {
                let cursor = cursor.clone();
                Part {
                    slots,
                    cursor,
                    floor,
                }
            }));

            let start = from.map_or(Start::List, Start::After);
            let watch = follow(api, config.clone(), start, cursor.clone(), true);
            watch.filter(move |change| {
                let (Change::Applied(object) | Change::Deleted(object)) = change else {
                    return ready(true);
                };
                // It is listing again, and a list must be shown whole.
                if cursor.load(Relaxed) == 0 {
                    reached.clear();
                }
                ready(!is_repeated(object, slot_of(object.meta()), &reached))
            })
        });
        merge(watches.collect()).boxed()
    }
}

/// The version that each part of `slots` has reached, if all have one.
fn reached(parts: &[Part], slots: SlotSet) -> Option<Vec<(SlotSet, u64)>> {
    let (mut left, mut reached) = (slots, Vec::<(SlotSet, u64)>::new());
    for part in parts {
        let (shared, cursor) = (
            slots.without(&slots.without(&part.slots)),
            part.cursor.load(Relaxed),
        );
        if shared.is_empty() || cursor == 0 {
            continue;
        }
        let version = cursor.max(part.floor);
        match reached.iter_mut().find(|(_, other)| *other == version) {
            Some((slots, _)) => *slots = slots.union(&shared),
            None => reached.push((shared, version)),
        }
        left = left.without(&shared);
    }
    left.is_empty().then_some(reached)
}

fn remove(parts: &mut Vec<Part>, slots: SlotSet) {
    parts.retain_mut(|part| {
        part.slots = part.slots.without(&slots);
        !part.slots.is_empty()
    });
}

/// Showing a change twice would bring back, for a moment, what has since been deleted.
fn is_repeated(object: &impl ResourceExt, slot: Option<Slot>, reached: &[(SlotSet, u64)]) -> bool {
    let version = object
        .meta()
        .resource_version
        .as_ref()
        .and_then(|it| it.parse::<u64>().ok());
    let has_seen = |(slots, reached): &(SlotSet, u64)| {
        slot.is_some_and(|it| slots.contains(it)) && version.is_some_and(|it| it <= *reached)
    };
    reached.iter().any(has_seen)
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, sync::Arc};

    use bytes::Bytes;
    use clap::Parser;
    use http_body::Frame;
    use http_body_util::StreamBody;
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;

    use super::*;
    use crate::ClusterArgs;

    #[derive(Parser)]
    struct Args {
        #[command(flatten)]
        cluster: ClusterArgs,
    }

    /// Slot 1 is listed at version 10 and slot 2 at 20. Only a watch of both has anything to tell.
    fn reply(query: &str) -> String {
        let event = |(slot, version): (&str, &str)| {
            let metadata =
                json!({"name": "it", "labels": {SLOT: slot}, "resourceVersion": version});
            json!({"type": "MODIFIED", "object": {"metadata": metadata}}).to_string() + "\n"
        };
        let list =
            |version| json!({"metadata": {"resourceVersion": version}, "items": []}).to_string();
        match (query.contains("watch=true"), query.contains("%2C")) {
            (false, _) if query.contains("%281%29") => list("10"),
            (false, _) => list("20"),
            (true, true) if query.contains("resourceVersion=10") => {
                [("2", "15"), ("1", "16"), ("2", "20"), ("2", "21")]
                    .map(event)
                    .concat()
            }
            (true, _) => String::new(),
        }
    }

    /// What a watch shows until it falls silent.
    async fn shown(watches: &SlotWatches, slots: &[&str]) -> Vec<String> {
        let changes = watches.labelled::<ConfigMap>(
            slots.iter().map(|it| it.parse().unwrap()).collect(),
            ListSemantic::Any,
        );
        let changes = changes.take_until(tokio::time::sleep(std::time::Duration::from_secs(1)));
        let describe = |change| match change {
            Change::<ConfigMap>::Applied(it) => it.resource_version().unwrap(),
            Change::Listed(it) if it.seen.is_some() => "listed".into(),
            _ => "resumed".into(),
        };
        changes.map(describe).collect().await
    }

    #[tokio::test(start_paused = true)]
    async fn two_watches_become_one_with_no_list_and_no_change_lost_or_repeated() {
        let lists = Arc::new(AtomicU64::new(0));
        let counted = lists.clone();
        let server = tower::service_fn(move |request: http::Request<_>| {
            let query = request.uri().query().unwrap();
            let is_watch = query.contains("watch=true");
            counted.fetch_add((!is_watch).into(), Relaxed);
            let text = futures::stream::iter([Ok::<_, Infallible>(Frame::data(Bytes::from(
                reply(query),
            )))]);
            let body = text.chain(futures::stream::pending().take(is_watch.into()));
            ready(Ok::<_, Infallible>(http::Response::new(StreamBody::new(
                body,
            ))))
        });
        let cluster = Args::parse_from(["test"])
            .cluster
            .with_client(kube::Client::new(server, ""));
        let watches = SlotWatches::new(cluster);

        assert_eq!(shown(&watches, &["1"]).await, ["listed"]);
        assert_eq!(shown(&watches, &["2"]).await, ["listed"]);
        assert_eq!(shown(&watches, &["1", "2"]).await, ["resumed", "16", "21"]);
        assert_eq!(shown(&watches, &["2"]).await, ["resumed"]);
        assert_eq!(lists.load(Relaxed), 2);

        watches.forget(SlotSet::from_iter(["1".parse().unwrap()]));
        assert_eq!(shown(&watches, &["1", "2"]).await, ["listed"]);
    }
}
