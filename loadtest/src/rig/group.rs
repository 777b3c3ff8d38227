//! Numbered objects in namespaces of the run's own, and their removal.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::TryFutureExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, DynamicObject, ListParams, Patch},
    core::Request,
};
use serde_json::{Value, json};
use shoal_scaling::Milli;

use super::{Kind, Mirror, Rig};

const PER_NAMESPACE: usize = 100;
/// On namespaces: the run that made them.
const RUN: &str = "loadtest.shoal.dev/run";
/// On objects, and so on the HPAs and Jobs that inherit their labels.
const GROUP: &str = "loadtest.shoal.dev/group";
/// How long to wait for the next namespace to go. Without controllers, none ever does.
const NAMESPACE_PATIENCE: Duration = Duration::from_secs(30);

/// Object 250 of the group `web` is `web-250`, in the namespace `loadtest-RUN-web-2`.
#[derive(Clone)]
pub struct Group {
    client: Client,
    name: &'static str,
    id: String,
    namespaces: usize,
}

impl Group {
    pub fn name(&self, index: usize) -> String {
        format!("{}-{index}", self.name)
    }

    /// Numbers beyond the group's size start again from its first namespace.
    pub fn namespace(&self, index: usize) -> String {
        let number = index / PER_NAMESPACE % self.namespaces;
        format!("loadtest-{}-{number}", self.id)
    }

    pub fn api(&self, kind: Kind, index: usize) -> Api<DynamicObject> {
        let namespace = self.namespace(index);
        Api::namespaced_with(self.client.clone(), &namespace, &kind.resource())
    }

    /// The number in one of the group's names.
    pub fn index(name: &str) -> Option<usize> {
        name.rsplit_once('-')?.1.parse().ok()
    }

    /// The number of the first object in each namespace.
    pub fn firsts(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        (0..self.namespaces).map(|number| number * PER_NAMESPACE)
    }

    /// The name of this kind's object with that number.
    pub fn name_of(&self, kind: Kind, index: usize) -> String {
        match kind {
            Kind::HorizontalPodAutoscaler => format!("keda-hpa-{}", self.name(index)),
            _ => self.name(index),
        }
    }

    /// Creates an object from all but its kind and, unless it has one, its name.
    pub async fn create(&self, kind: Kind, index: usize, object: Value) -> Result<()> {
        let (api, object) = (self.api(kind, index), self.complete(kind, index, object)?);
        let created = api.create(&Default::default(), &object).await;
        created.with_context(|| format!("cannot create the {kind:?} {}", object.name_any()))?;
        Ok(())
    }

    /// Like [`create`](Self::create), for one that exists, of a kind whose updates need no version.
    pub async fn replace(&self, kind: Kind, index: usize, object: Value) -> Result<()> {
        let (api, object) = (self.api(kind, index), self.complete(kind, index, object)?);
        let name = object.name_any();
        let replaced = api.replace(&name, &Default::default(), &object).await;
        replaced.with_context(|| format!("cannot replace the {kind:?} {name}"))?;
        Ok(())
    }

    fn complete(&self, kind: Kind, index: usize, mut object: Value) -> Result<DynamicObject> {
        object["apiVersion"] = kind.resource().api_version.into();
        object["kind"] = kind.resource().kind.into();
        object["metadata"]["labels"][GROUP] = self.id.clone().into();
        if object["metadata"]["name"].is_null() {
            object["metadata"]["name"] = self.name(index).into();
        }
        Ok(serde_json::from_value(object)?)
    }

    /// Merges `patch` into an object, or into its subresource such as `/status`.
    pub async fn patch(&self, kind: Kind, index: usize, part: &str, patch: Value) -> Result<()> {
        let (api, name, patch) = (
            self.api(kind, index),
            self.name_of(kind, index),
            Patch::Merge(patch),
        );
        let params = Default::default();
        let patched = match part.strip_prefix('/') {
            Some(part) => api.patch_subresource(part, &name, &params, &patch).await,
            None => api.patch(&name, &params, &patch).await,
        };
        patched.with_context(|| format!("cannot patch the {kind:?} {name}{part}"))?;
        Ok(())
    }

    /// One that is gone already counts as deleted.
    pub async fn delete(&self, kind: Kind, index: usize) -> Result<()> {
        let (api, name) = (self.api(kind, index), self.name_of(kind, index));
        match api.delete(&name, &DeleteParams::background()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            outcome => outcome
                .map(drop)
                .with_context(|| format!("cannot delete {name}")),
        }
    }

    /// The path at which the HPA asks for one of a ScaledObject's metrics.
    pub fn metric_path(&self, index: usize, metric: &str) -> String {
        format!(
            "/apis/external.metrics.k8s.io/v1beta1/namespaces/{}/{metric}\
             ?labelSelector=scaledobject.keda.sh%2Fname%3D{}",
            self.namespace(index),
            self.name(index)
        )
    }

    /// Asks for a metric through the API server, as the HPA does.
    pub async fn metric(&self, index: usize, metric: &str) -> Result<f64> {
        let request = http::Request::get(self.metric_path(index, metric)).body(Vec::new())?;
        Self::value_in(&self.client.request(request).await?)
    }

    /// The value in the adapter's answer.
    pub fn value_in(list: &Value) -> Result<f64> {
        let value = list["items"][0]["value"].as_str();
        let value = value.with_context(|| format!("no value in {list}"))?;
        Ok(value.parse::<Milli>()?.to_f64())
    }

    /// Watches the group's objects of one kind, and keeps what `extract` takes from each.
    pub fn mirror<T: Send + 'static>(
        &self,
        kind: Kind,
        extract: impl FnMut(&DynamicObject) -> T + Send + 'static,
    ) -> Mirror<T> {
        let api = Api::all_with(self.client.clone(), &kind.resource());
        Mirror::start(api, &format!("{GROUP}={}", self.id), extract)
    }
}

impl Rig {
    /// Creates the namespaces for `size` objects.
    pub async fn group(&self, name: &'static str, size: usize) -> Result<Group> {
        self.group_on(self.client.clone(), name, size).await
    }

    /// The same, in another cluster.
    pub async fn group_on(&self, client: Client, name: &'static str, size: usize) -> Result<Group> {
        let group = Group {
            client: client.clone(),
            name,
            id: format!("{}-{name}", self.run),
            namespaces: size.div_ceil(PER_NAMESPACE).max(1),
        };
        let api = Api::<Namespace>::all(client);
        let create = async |first| {
            let name = group.namespace(first);
            let namespace = json!({"metadata": {"name": name, "labels": {RUN: self.run}}});
            let namespace = serde_json::from_value(namespace)?;
            let created = api.create(&Default::default(), &namespace).await;
            created.with_context(|| format!("cannot create the namespace {name}"))?;
            Ok(())
        };
        self.journal
            .each("Namespaces", group.firsts(), create)
            .await?;
        Ok(group)
    }

    /// Deletes the run's namespaces. It empties them first, as no controller may be there to.
    pub async fn clear(&self) -> Result<()> {
        let api = Api::<Namespace>::all(self.client.clone());
        let mut namespaces = api.list(&self.own()).await?.items;
        namespaces.retain(|namespace| namespace.metadata.deletion_timestamp.is_none());
        let delete = async |name: String| {
            // First, so that nothing new can be created in it.
            api.delete(&name, &DeleteParams::background()).await?;
            self.empty(&name).await
        };
        let names = namespaces.iter().map(ResourceExt::name_any);
        self.journal.each("Namespaces deleted", names, delete).await
    }

    pub async fn empty(&self, namespace: &str) -> Result<()> {
        use Kind::*;
        for kind in [
            ScaledObject,
            ScaledJob,
            TriggerAuthentication,
            HorizontalPodAutoscaler,
            Deployment,
            Job,
            Pod,
            Secret,
            Lease,
        ] {
            let path = DynamicObject::url_path(&kind.resource(), Some(namespace));
            let empty = async || {
                let request = Request::new(&path)
                    .delete_collection(&DeleteParams::background(), &ListParams::default())?;
                // As text, since an object may nest too deeply to be parsed.
                anyhow::Ok(self.client.request_text(request).await?)
            };
            // A busy API server breaks off after a minute, with part of the work done.
            empty().or_else(|_| empty()).or_else(|_| empty()).await?;
        }
        Ok(())
    }

    /// Clears, and waits for the namespaces to go.
    pub(super) async fn leave(&self) -> Result<()> {
        let api = Api::<Namespace>::all(self.client.clone());
        let (mut fewest, mut fell) = (usize::MAX, Instant::now());
        while fell.elapsed() < NAMESPACE_PATIENCE {
            // Each time, since a request that an interrupt dropped may still create one.
            self.clear().await?;
            match api.list_metadata(&self.own()).await?.items.len() {
                0 => return Ok(()),
                left if left < fewest => (fewest, fell) = (left, Instant::now()),
                left => self.journal.progress(format!("Namespaces left: {left}")),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let left = format!("Namespaces that are empty but still terminating: {fewest}");
        self.journal.say(left);
        Ok(())
    }

    pub(super) fn selector(&self) -> String {
        format!("{RUN}={}", self.run)
    }

    fn own(&self) -> ListParams {
        ListParams::default().labels(&self.selector())
    }
}
