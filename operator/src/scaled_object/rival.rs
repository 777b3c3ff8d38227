//! A workload has one autoscaler. Of two ScaledObjects on it only the older scales, and direct
//! scaling gives way to an HPA that someone has made, since nothing here can stop that.
//!
//! The other object may be on another shard. The coordinator sees them all, and names the older in an
//! annotation. In case none is running, a shard also searches the namespace when it has cause to.

use std::{
    fmt,
    time::{Duration, Instant},
};

use futures::TryStreamExt;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler as Hpa;
use kube::{Resource, ResourceExt, api::ListParams, core::NamespaceResourceScope};
use serde::Deserialize;
use shoal_api::{
    ScaleTarget, ScaledObject,
    labels::{HPA_OWNERSHIP_VALIDATION, YIELDS_TO},
};
use shoal_cluster::{Cluster, Key, OrMissing, Priority, Unparsed, is_name, parse};
use shoal_scaling::Failure;

use super::hpa;
use crate::{
    controller::{Manifest, call_failed},
    targets::{Target, Targets},
};

/// The least time between two searches for whoever else changes the count.
const SEARCH_EVERY: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) enum Rival {
    Object(String),
    Hpa(String),
}

#[derive(Default)]
pub(super) struct Rivalry {
    /// The count that was last set from here.
    pub last_set: Option<i32>,
    /// Few objects ever have one.
    case: Option<Box<Case>>,
}

#[derive(Default)]
struct Case {
    should_search: bool,
    searched: Option<Instant>,
    /// What this object yields to.
    rival: Option<Rival>,
}

/// The object whose rivals are looked for, and its workload.
pub(super) struct Search<'a> {
    pub cluster: &'a Cluster,
    pub targets: &'a Targets,
    pub key: &'a Key,
    pub manifest: &'a Manifest,
    pub target: &'a Target,
}

/// A kind whose objects may scale a workload.
trait Contender: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Sized {
    /// Whether the object of `search` must give way to `other`, if they have the same workload.
    fn prevails(other: &Unparsed<Self>, search: &Search) -> bool;
}

impl Contender for ScaledObject {
    fn prevails(other: &Unparsed<Self>, search: &Search) -> bool {
        let (name, created) = (search.key.name(), search.manifest.created);
        let yields_to =
            |annotation: Option<&String>, to: &str| annotation.is_some_and(|it| it == to);
        let theirs = other.name_any();
        // Within one second the coordinator's word decides, or else the name.
        let wins_tie =
            yields_to(search.manifest.annotations().get(YIELDS_TO), &theirs) || *theirs < *name;
        let wins_tie =
            wins_tie && theirs != name && !yields_to(other.annotations().get(YIELDS_TO), name);
        (other.creation_timestamp()).is_some_and(|it| it.0 < created || it.0 == created && wins_tie)
    }
}

impl Contender for Hpa {
    fn prevails(other: &Unparsed<Self>, _: &Search) -> bool {
        let may_share = other.annotations().get(HPA_OWNERSHIP_VALIDATION);
        hpa::controller(&other.metadata).is_none() && may_share.is_none_or(|it| it != "false")
    }
}

impl fmt::Display for Rival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(name) => write!(f, "the older ScaledObject {name}"),
            Self::Hpa(name) => write!(f, "the HPA {name}, which would fight direct scaling"),
        }
    }
}

impl Rivalry {
    pub fn yields(&self) -> bool {
        self.case.as_ref().is_some_and(|case| case.rival.is_some())
    }

    /// Has the next check search the namespace.
    pub fn suspect(&mut self) {
        (self.case().should_search, self.last_set) = (true, None);
    }

    /// Notes the `count` of a workload that nobody else should scale. Returns whether to check.
    pub fn is_suspicious(&mut self, count: i32) -> bool {
        if self.last_set.is_some_and(|set| set != count)
            && (self.case().searched).is_none_or(|at| at.elapsed() >= SEARCH_EVERY)
        {
            self.suspect();
        }
        self.case.as_ref().is_some_and(|case| case.should_search)
    }

    fn case(&mut self) -> &mut Case {
        self.case.get_or_insert_default()
    }

    /// What else scales the workload and comes first, as far as is known. Unless scaling `is_direct`,
    /// the HPA controller sees to it that two HPAs do not fight.
    pub async fn check(
        &mut self,
        search: &Search<'_>,
        is_direct: bool,
    ) -> Result<Option<Rival>, Failure> {
        let named = search.manifest.annotations().remove(YIELDS_TO);
        if named.is_none() && self.case.is_none() {
            return Ok(None);
        }
        let known = self.case().rival.clone();
        let mut rival = None;
        // The annotation may be stale, or have come with a copied manifest.
        for suspect in named.map(Rival::Object).into_iter().chain(known) {
            let is_real = match &suspect {
                Rival::Object(name) => search.confirm::<ScaledObject>(name).await?,
                Rival::Hpa(name) => is_direct && search.confirm::<Hpa>(name).await?,
            };
            if is_real {
                rival = Some(suspect);
                break;
            }
        }
        if rival.is_none() && self.case().should_search {
            rival = search.find::<ScaledObject>().await?.map(Rival::Object);
            if rival.is_none() && is_direct {
                rival = search.find::<Hpa>().await?.map(Rival::Hpa);
            }
            self.case().searched = Some(Instant::now());
        }
        let case = self.case();
        (case.should_search, case.rival) = (false, rival.clone());
        Ok(rival)
    }
}

impl Search<'_> {
    async fn confirm<K: Contender>(&self, name: &str) -> Result<bool, Failure> {
        if !is_name(name) {
            return Ok(false);
        }
        let cluster = self.cluster;
        let api = cluster.api::<Unparsed<K>>(self.key.namespace());
        let other = cluster.call(Priority::Upkeep, api.get(name)).await;
        let step = || format!("cannot read the {} {name}", K::kind(&()));
        match other.or_missing().map_err(|it| call_failed(step(), &it))? {
            Some(other) => self.is_rival(&other).await,
            None => Ok(false),
        }
    }

    async fn find<K: Contender>(&self) -> Result<Option<String>, Failure> {
        let cluster = self.cluster;
        let api = cluster.api::<Unparsed<K>>(self.key.namespace());
        let mut others = cluster.list(Priority::Upkeep, &api, ListParams::default());
        let failed = |error| call_failed(format!("cannot list {}", K::plural(&())), &error);
        while let Some(other) = others.try_next().await.map_err(failed)? {
            if self.is_rival(&other).await? {
                return Ok(Some(other.name_any()));
            }
        }
        Ok(None)
    }

    async fn is_rival<K: Contender>(&self, other: &Unparsed<K>) -> Result<bool, Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            scale_target_ref: ScaleTarget,
        }
        let Ok(spec) = parse::<Spec>("spec", other.spec.as_deref()) else {
            return Ok(false);
        };
        Ok(other.metadata.deletion_timestamp.is_none()
            && self.target.is(self.targets, &spec.scale_target_ref).await?
            && K::prevails(other, self))
    }
}
