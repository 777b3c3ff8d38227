//! What an object refers to, in eight bytes apiece.

use std::{
    hash::{BuildHasher, Hash, RandomState},
    sync::LazyLock,
};

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::ResourceExt;
use serde::Deserialize;
use shoal_admission::scaled::given;
use shoal_api::{AuthenticationKind, AuthenticationRef, ScaleTarget, ScaledObject, labels};
use shoal_cluster::{Key, Sharded, Unparsed, parse};
use shoal_scaling::rules::MAX_TRIGGERS;

/// A hash with a random key, so that nobody can choose names that collide.
pub fn digest(value: impl Hash) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(value)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reference {
    Workload([u8; 7]),
    /// Held only for a name that was written out. The default follows from the object's key.
    HpaName([u8; 7]),
    /// Held by an HPA, for the ScaledObject that owns it.
    Owner([u8; 7]),
    Authentication([u8; 7]),
}

impl Reference {
    pub fn workload(namespace: &str, workload: Workload) -> Self {
        Self::Workload(short((namespace, workload)))
    }

    pub fn hpa_name(namespace: &str, name: &str) -> Self {
        Self::HpaName(short((namespace, name)))
    }

    pub fn owner(name: &str) -> Self {
        Self::Owner(short(name))
    }

    /// The namespace is empty for a ClusterTriggerAuthentication.
    pub fn authentication(namespace: &str, name: &str) -> Self {
        Self::Authentication(short((namespace, name)))
    }
}

fn short(value: impl Hash) -> [u8; 7] {
    let [_, rest @ ..] = digest(value).to_le_bytes();
    rest
}

/// A scale target with its defaults filled in. Every version of a group serves the same object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Workload<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
}

impl<'a> Workload<'a> {
    pub fn of(target: &'a ScaleTarget) -> Self {
        let (api_version, kind) = (target.api_version.as_deref(), target.kind.as_deref());
        Self::new(api_version, kind, &target.name)
    }

    fn new(api_version: Option<&'a str>, kind: Option<&'a str>, name: &'a str) -> Self {
        let api_version = given(api_version).unwrap_or("apps/v1");
        Self {
            group: api_version.split_once('/').map_or("", |(group, _)| group),
            kind: given(kind).unwrap_or("Deployment"),
            name,
        }
    }
}

/// The fields of a ScaledObject or ScaledJob that refer to something. A fault in any other does no harm.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Outline {
    scale_target_ref: Option<ScaleTarget>,
    advanced: Option<Advanced>,
    triggers: Vec<Trigger>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Advanced {
    horizontal_pod_autoscaler_config: Option<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Trigger {
    authentication_ref: Option<AuthenticationRef>,
}

/// The references of a ScaledObject or ScaledJob. One that cannot be read has none.
pub fn of_scaled<K>(object: &Unparsed<K>) -> Vec<Reference> {
    let outline: Outline = parse("spec", object.spec.as_deref()).unwrap_or_default();
    let namespace = object.metadata.namespace.as_deref().unwrap_or_default();
    let workload = (outline.scale_target_ref.as_ref())
        .map(|target| Reference::workload(namespace, Workload::of(target)));
    let hpa_name =
        (outline.advanced).and_then(|advanced| advanced.horizontal_pod_autoscaler_config?.name);
    let hpa_name = given(hpa_name.as_deref()).map(|name| Reference::hpa_name(namespace, name));
    let triggers = outline.triggers.into_iter().take(MAX_TRIGGERS);
    let authentications = triggers.filter_map(|trigger| {
        let reference = trigger.authentication_ref?;
        let namespace = match reference.kind.unwrap_or_default() {
            AuthenticationKind::TriggerAuthentication => namespace,
            AuthenticationKind::ClusterTriggerAuthentication => "",
        };
        Some(Reference::authentication(namespace, &reference.name))
    });
    authentications.chain(workload).chain(hpa_name).collect()
}

/// The references of an HPA. One that is willing to share its target has none.
pub fn of_hpa(hpa: &HorizontalPodAutoscaler) -> Vec<Reference> {
    let validation = hpa.annotations().get(labels::HPA_OWNERSHIP_VALIDATION);
    if validation.is_some_and(|value| value == "false") {
        return Vec::new();
    }
    let key = Key::of(&hpa.metadata);
    let workload = hpa.spec.iter().map(|spec| {
        let target = &spec.scale_target_ref;
        let api_version = target.api_version.as_deref();
        let workload = Workload::new(api_version, Some(&target.kind), &target.name);
        Reference::workload(key.namespace(), workload)
    });
    let owners = (hpa.owner_references().iter())
        .filter(|owner| owner.kind == ScaledObject::KIND)
        .map(|owner| Reference::owner(&owner.name));
    workload.chain(owners).collect()
}
