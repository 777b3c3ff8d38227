//! Lets go of objects that KEDA left its finalizer on. Shoal has nothing to clean up after them.

use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
};
use serde_json::json;
use shoal_api::labels::FINALIZER;
use shoal_cluster::{Cluster, Error, Priority};

pub async fn remove(cluster: &Cluster, api: &Api<DynamicObject>, name: &str) -> Result<(), Error> {
    let stored = cluster.call(Priority::Upkeep, api.get_metadata(name));
    let stored = stored.await?;
    let finalizers = stored.finalizers().iter();
    let kept: Vec<_> = finalizers.filter(|f| *f != FINALIZER).collect();
    // With the version, a finalizer that someone adds meanwhile is not lost.
    let metadata = json!({"finalizers": kept, "resourceVersion": stored.resource_version()});
    let patch = Patch::Merge(json!({"metadata": metadata}));
    let params = PatchParams::default();
    let request = api.patch_metadata(name, &params, &patch);
    cluster.call(Priority::Upkeep, request).await.map(drop)
}
