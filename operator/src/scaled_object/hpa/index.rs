//! The little that is kept of each HPA in the shard's slots.

use std::{
    hash::{Hash, Hasher},
    num::NonZeroU64,
    sync::Arc,
};

use foldhash::HashMap;
use futures::{StreamExt, stream::BoxStream};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler as Hpa;
use kube::{ResourceExt, api::ObjectMeta};
use parking_lot::Mutex;
use serde::Deserialize;
use shoal_api::{ConditionType, Conditions, ScaledObject};
use shoal_cluster::{Change, Key, Sharded, Unparsed, parse};
use shoal_sharding::SlotSet;
use tokio::sync::oneshot;

use super::{fingerprint::fingerprint, view::View};
use crate::{
    context::Context,
    controller::{Notifier, Reason},
};

#[derive(Default)]
pub struct Hpas(Mutex<HashMap<Key, Seen>>);

struct Seen {
    /// The ScaledObject that controls it.
    owner: Key,
    fingerprint: u64,
    /// Its resourceVersion, unless it has a finalizer, which an update would have to keep.
    version: Option<NonZeroU64>,
    health: Option<HpaHealth>,
    /// Its `desiredReplicas`, or 0, and whether its maximum holds it back.
    decision: (i32, bool),
    /// Only for a shard that observes.
    view: Option<Arc<View>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Conditions,
    desired_replicas: i32,
}

/// The HPA's ScalingActive condition.
#[derive(Clone, Debug)]
pub enum HpaHealth {
    Active,
    /// The workload is at zero.
    Disabled,
    /// With the HPA's reason and message.
    Failing(Arc<(String, String)>),
}

/// The name of the ScaledObject that controls an HPA.
pub fn controller(metadata: &ObjectMeta) -> Option<&str> {
    let mut owners = metadata.owner_references.iter().flatten();
    let owner =
        owners.find(|owner| owner.controller == Some(true) && owner.kind == ScaledObject::KIND)?;
    Some(&owner.name)
}

impl Hpas {
    pub fn fingerprint(&self, key: &Key) -> Option<u64> {
        self.0.lock().get(key).map(|seen| seen.fingerprint)
    }

    /// The version at which `owner` may replace it without having read it.
    pub fn replaceable(&self, key: &Key, owner: &Key) -> Option<NonZeroU64> {
        self.0
            .lock()
            .get(key)
            .filter(|it| it.owner == *owner)?
            .version
    }

    /// The same key, without a copy of its own if the index has one.
    pub fn shared(&self, key: Key) -> Key {
        (self.0.lock().get_key_value(&key)).map_or(key, |(shared, _)| shared.clone())
    }

    pub fn health(&self, key: &Key) -> Option<HpaHealth> {
        self.0.lock().get(key)?.health.clone()
    }

    /// The count that it has settled on, and whether it would go higher but for its maximum.
    pub fn decision(&self, key: &Key) -> Option<(i32, bool)> {
        Some(self.0.lock().get(key)?.decision).filter(|(count, _)| *count > 0)
    }

    pub fn view(&self, key: &Key) -> Option<Arc<View>> {
        self.0.lock().get(key)?.view.clone()
    }

    /// `followed` gives the slots of this and any other watch. `notifier_of` finds a ScaledObject of this shard.
    pub async fn watch(
        &self,
        context: &Context,
        slots: SlotSet,
        followed: impl Fn() -> SlotSet,
        mut changes: BoxStream<'static, Change<Unparsed<Hpa>>>,
        notifier_of: impl Fn(&Key) -> Option<Arc<Notifier>>,
        listed: oneshot::Sender<()>,
    ) {
        let notify = |owner: &Key, reason| {
            if let Some(notifier) = notifier_of(owner) {
                notifier.notify(reason);
            }
        };
        let is_ours = |seen: &Seen| slots.contains(seen.owner.slot());
        let forget = |key: &Key| {
            let mut hpas = self.0.lock();
            if hpas.get(key).is_some_and(is_ours) {
                let gone = hpas.remove(key);
                drop(hpas);
                gone.inspect(|gone| notify(&gone.owner, Reason::Reconcile));
            }
        };
        let mut listed = Some(listed);
        while let Some(change) = changes.next().await {
            match change {
                Change::Applied(hpa) => {
                    let key = Key::of(&hpa.metadata);
                    let Some(mut new) = Seen::of(context, hpa).filter(is_ours) else {
                        forget(&key);
                        continue;
                    };
                    if let Some(notifier) = notifier_of(&new.owner) {
                        // The same key, without a copy of its own.
                        new.owner = notifier.key.clone();
                    }
                    let (owner, fingerprint, health) =
                        (new.owner.clone(), new.fingerprint, new.health.clone());
                    let old = self.0.lock().insert(key, new);
                    match old {
                        Some(old) if old.fingerprint == fingerprint && old.health == health => {}
                        Some(old) if old.fingerprint == fingerprint => {
                            notify(&owner, Reason::Decide)
                        }
                        old => {
                            notify(&owner, Reason::Reconcile);
                            old.inspect(|old| notify(&old.owner, Reason::Reconcile));
                        }
                    }
                }
                Change::Deleted(hpa) => forget(&Key::of(&hpa.metadata)),
                Change::Listed(listing) => {
                    let followed = followed();
                    (self.0.lock()).retain(|_, seen| followed.contains(seen.owner.slot()));
                    let gone: Vec<_> = self
                        .0
                        .lock()
                        .keys()
                        .filter(|key| listing.lacks(key))
                        .cloned()
                        .collect();
                    gone.iter().for_each(forget);
                    if let Some(listed) = listed.take_if(|_| listing.complete) {
                        let _ = listed.send(());
                    }
                }
                Change::Blind => {}
            }
        }
    }
}

impl Seen {
    fn of(context: &Context, hpa: Unparsed<Hpa>) -> Option<Self> {
        let owner = Key::new(
            hpa.metadata.namespace.as_deref()?,
            controller(&hpa.metadata)?,
        );
        let status: Status = parse("status", hpa.status.as_deref()).unwrap_or_default();
        let is_limited = status
            .conditions
            .0
            .iter()
            .any(|it| it.reason == "TooManyReplicas");
        let (decision, health) = (
            (status.desired_replicas, is_limited),
            HpaHealth::of(status.conditions),
        );
        let view = (context.cluster.observes_only()).then(|| View::of(&hpa).into());
        let spec = parse("spec", hpa.spec.as_deref()).ok()?;
        let version = hpa
            .resource_version()
            .filter(|_| hpa.finalizers().is_empty());
        let fingerprint = fingerprint(&Hpa {
            metadata: hpa.metadata,
            spec,
            status: None,
        });
        Some(Self {
            owner,
            fingerprint,
            version: version.and_then(|it| it.parse().ok()),
            health,
            view,
            decision,
        })
    }
}

impl HpaHealth {
    fn of(conditions: Conditions) -> Option<Self> {
        let condition = conditions
            .0
            .into_iter()
            .find(|condition| condition.kind == "ScalingActive")?;
        Some(match &*condition.reason {
            _ if condition.status == true.into() => Self::Active,
            "ScalingDisabled" => Self::Disabled,
            "" => Self::Failing(Arc::new((
                "HPAMetricsUnavailable".into(),
                condition.message.into(),
            ))),
            reason => Self::Failing(Arc::new((reason.into(), condition.message.into()))),
        })
    }

    fn reason(&self) -> &str {
        match self {
            Self::Active => "HPAActive",
            Self::Disabled => "ScalingDisabled",
            Self::Failing(why) => &why.0,
        }
    }

    pub fn apply(&self, conditions: &mut Conditions) {
        if conditions
            .get(ConditionType::HpaActive)
            .is_some_and(|stored| stored.reason == self.reason())
        {
            return;
        }
        let (holds, message) = match self {
            Self::Active => (true, "HPA is actively scaling".into()),
            Self::Disabled => (
                true,
                "scaling is disabled since the replica count of the target is zero".into(),
            ),
            Self::Failing(why) => (false, format!("HPA is not actively scaling: {}", why.1)),
        };
        conditions.set(
            ConditionType::HpaActive,
            holds.into(),
            self.reason().to_owned(),
            message,
        );
    }
}

/// By reason alone: the HPA's message may change at every attempt, and must cause no write.
impl PartialEq for HpaHealth {
    fn eq(&self, other: &Self) -> bool {
        self.reason() == other.reason()
    }
}

impl Hash for HpaHealth {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.reason().hash(hasher);
    }
}
