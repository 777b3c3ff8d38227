//! Finds objects that no shard watches, because they have no valid slot label.

use futures::StreamExt;
use kube::{core::PartialObjectMeta, runtime::watcher};
use shoal_api::labels;
use shoal_cluster::{Change, Cluster, Key, Labeller, Sharded};
use shoal_sharding::{Slot, SlotSet};

pub async fn run<K: Sharded>(cluster: &Cluster) {
    let labeller = Labeller::<K>::default();
    let selector = format!(
        "{} notin ({})",
        labels::SLOT,
        SlotSet::from_iter(Slot::all())
    );
    let mut changes =
        cluster.watch::<PartialObjectMeta<K>>(watcher::Config::default().labels(&selector));
    let find = async {
        while let Some(change) = changes.next().await {
            match change {
                Change::Applied(object) => labeller.add(Key::of(&object.metadata)),
                Change::Deleted(object) => labeller.remove(&Key::of(&object.metadata)),
                Change::Listed(_) | Change::Blind => {}
            }
        }
    };
    tokio::join!(find, labeller.run(cluster));
}
