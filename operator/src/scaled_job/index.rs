//! The little that is kept of the Jobs in the shard's slots, and of their pods.
//!
//! Those that KEDA started have no slot label, and their pods cannot gain one. Every shard watches
//! all of them, and keeps its own.

use std::collections::{HashMap, HashSet};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use jiff::Timestamp;
use k8s_openapi::api::{batch::v1 as batch, core::v1 as core};
use kube::{Resource, ResourceExt, core::NamespaceResourceScope, runtime::watcher};
use parking_lot::Mutex;
use shoal_api::labels::{JOB_TEMPLATE, SCALED_JOB_GENERATION, SCALED_JOB_NAME, SLOT};
use shoal_cluster::{Change, Key, Unparsed, parse};
use shoal_scaling::jobs::{self, End};
use shoal_sharding::SlotSet;
use tokio::sync::oneshot;

use crate::{context::Context, controller::in_slots, pod::PodState};

#[derive(Default)]
pub struct Jobs {
    /// By the ScaledJob that their name label names.
    families: Mutex<HashMap<Key, Family>>,
    /// Without those whose watch is refused, since Jobs that cannot be counted are not zero Jobs.
    trusted: Mutex<SlotSet>,
}

#[derive(Default)]
struct Family {
    jobs: HashMap<Key, Job>,
    pods: HashMap<Key, Pod>,
}

/// Which of the two watches of a kind shows an object.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    Shoal,
    Keda,
}

struct Job {
    origin: Origin,
    uid: Box<str>,
    /// Of the ScaledJob, when the Job was made.
    generation: Option<i64>,
    template: Option<u64>,
    end: Option<(End, Timestamp)>,
    is_leaving: bool,
    /// This shard has deleted it, and the watch has yet to say so.
    is_gone: bool,
}

struct Pod {
    origin: Origin,
    job: Box<str>,
    state: PodState,
}

/// Is told the ScaledJob and the key of what a watch shows for the first time, with the index locked.
type OnNew<'a> = &'a (dyn Fn(&Key, &Key) + Sync);

/// What the index does alike for Jobs and pods.
trait Member: Sized {
    type Resource: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Send + 'static;

    fn of(object: &Unparsed<Self::Resource>, origin: Origin) -> Self;

    fn origin(&self) -> Origin;

    fn within(family: &mut Family) -> &mut HashMap<Key, Self>;
}

impl Jobs {
    /// Looks at one ScaledJob's Jobs, which are `None` if they are not known. Nothing is added meanwhile.
    pub fn with<T>(
        &self,
        owner: &Key,
        pending_pod_conditions: &[String],
        look: impl FnOnce(Option<&[jobs::Job]>) -> T,
    ) -> T {
        let families = self.families.lock();
        let is_trusted = self.trusted.lock().contains(owner.slot());
        let jobs = families
            .get(owner)
            .map(|it| it.jobs(pending_pod_conditions));
        look(is_trusted.then_some(&jobs.unwrap_or_default()))
    }

    /// Notes a deletion ahead of the watch. A Job that `lingers` waits for its pods.
    pub fn deleted(&self, owner: &Key, key: &Key, uid: &str, lingers: bool) {
        let mut families = self.families.lock();
        let job = families.get_mut(owner).and_then(|it| it.jobs.get_mut(key));
        if let Some(job) = job.filter(|job| *job.uid == *uid && !job.is_leaving) {
            (job.is_leaving, job.is_gone) = (true, !lingers);
        }
    }

    pub async fn watch(
        &self,
        context: &Context,
        slots: SlotSet,
        on_new_job: OnNew<'_>,
        listed: oneshot::Sender<()>,
    ) {
        let watches = [
            self.follow::<Job>(context, slots, Origin::Shoal, on_new_job),
            self.follow::<Job>(context, slots, Origin::Keda, on_new_job),
            self.follow::<Pod>(context, slots, Origin::Shoal, &|_, _| ()),
            self.follow::<Pod>(context, slots, Origin::Keda, &|_, _| ()),
        ];
        let (mut complete, mut listed) = ([false; 4], Some(listed));
        let numbered = watches
            .into_iter()
            .enumerate()
            .map(|(index, watch)| watch.map(move |news| (index, news)));
        let mut all = stream::select_all(numbered);
        while let Some((index, is_complete)) = all.next().await {
            complete[index] = is_complete;
            let mut trusted = self.trusted.lock();
            if !is_complete {
                *trusted = trusted.without(&slots);
            } else if complete == [true; 4] {
                *trusted = trusted.union(&slots);
                if let Some(listed) = listed.take() {
                    let _ = listed.send(());
                }
            }
        }
    }

    /// Keeps one watch's members up to date. Yields true when all are known, and false when not.
    fn follow<'a, M: Member + 'a>(
        &'a self,
        context: &'a Context,
        slots: SlotSet,
        origin: Origin,
        on_new: OnNew<'a>,
    ) -> BoxStream<'a, bool> {
        let config = match origin {
            Origin::Shoal => in_slots(slots),
            Origin::Keda => {
                watcher::Config::default().labels(&format!("{SCALED_JOB_NAME},!{SLOT}"))
            }
        };
        let changes = context.cluster.watch::<Unparsed<M::Resource>>(config);
        let take_in = move |change| self.take_in::<M>(context, slots, origin, on_new, change);
        changes
            .filter_map(move |change| std::future::ready(take_in(change)))
            .boxed()
    }

    fn take_in<M: Member>(
        &self,
        context: &Context,
        slots: SlotSet,
        origin: Origin,
        on_new: OnNew,
        change: Change<Unparsed<M::Resource>>,
    ) -> Option<bool> {
        let owner_of = |object: &Unparsed<M::Resource>| {
            let owner = Key::new(
                object.metadata.namespace.as_deref()?,
                object.labels().get(SCALED_JOB_NAME)?,
            );
            slots
                .contains(owner.slot())
                .then(|| (owner, Key::of(&object.metadata)))
        };
        let mut families = self.families.lock();
        match change {
            Change::Applied(object) => {
                let ((owner, key), member) = (owner_of(&object)?, M::of(&object, origin));
                let members = M::within(families.entry(owner.clone()).or_default());
                if !members.contains_key(&key) {
                    on_new(&owner, &key);
                }
                members.insert(key, member);
                None
            }
            Change::Deleted(object) => {
                let (owner, key) = owner_of(&object)?;
                let family = families.get_mut(&owner)?;
                // One that has only lost its slot label may have been shown by the other watch.
                if M::within(family).get(&key)?.origin() == origin {
                    M::within(family).remove(&key);
                }
                if family.is_empty() {
                    families.remove(&owner);
                }
                None
            }
            Change::Listed(listing) => {
                let held = *context.fence.ownership.borrow().held();
                families.retain(|owner, family| {
                    if slots.contains(owner.slot()) {
                        M::within(family)
                            .retain(|key, member| member.origin() != origin || !listing.lacks(key));
                    }
                    held.contains(owner.slot()) && !family.is_empty()
                });
                listing.complete.then_some(true)
            }
            Change::Blind => Some(false),
        }
    }
}

impl Family {
    fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.pods.is_empty()
    }

    fn jobs(&self, pending_pod_conditions: &[String]) -> Vec<jobs::Job<'_>> {
        let pods = self.pods.values();
        let at_work = pods.filter(|pod| pod.state.is_at_work(pending_pod_conditions));
        let at_work: HashSet<_> = at_work.map(|pod| &*pod.job).collect();
        let jobs = self.jobs.iter().filter(|(_, job)| !job.is_gone);
        let jobs = jobs.map(|(key, job)| jobs::Job {
            name: key.name(),
            uid: &job.uid,
            generation: job.generation,
            template: job.template,
            end: job.end,
            is_leaving: job.is_leaving,
            is_at_work: at_work.contains(key.name()),
        });
        jobs.collect()
    }
}

impl Member for Job {
    type Resource = batch::Job;

    fn of(job: &Unparsed<batch::Job>, origin: Origin) -> Self {
        let status: batch::JobStatus = parse("status", job.status.as_deref()).unwrap_or_default();
        let holding = status
            .conditions
            .iter()
            .flatten()
            .filter(|condition| condition.status == "True");
        let mut ends = holding.filter_map(|condition| {
            let end = match condition.type_.as_str() {
                "Complete" => End::Complete,
                "Failed" => End::Failed,
                _ => return None,
            };
            // A failed Job has no completion time.
            let times = [
                &status.completion_time,
                &condition.last_transition_time,
                &job.metadata.creation_timestamp,
            ];
            Some((end, times.into_iter().flatten().next()?.0))
        });
        let end = ends.next();
        Self {
            origin,
            uid: job.uid().unwrap_or_default().into(),
            generation: job
                .annotations()
                .get(SCALED_JOB_GENERATION)
                .and_then(|text| text.parse().ok()),
            is_leaving: job.metadata.deletion_timestamp.is_some(),
            is_gone: false,
            template: (job.annotations().get(JOB_TEMPLATE))
                .and_then(|text| u64::from_str_radix(text, 16).ok()),
            end,
        }
    }

    fn origin(&self) -> Origin {
        self.origin
    }

    fn within(family: &mut Family) -> &mut HashMap<Key, Self> {
        &mut family.jobs
    }
}

impl Member for Pod {
    type Resource = core::Pod;

    fn of(pod: &Unparsed<core::Pod>, origin: Origin) -> Self {
        Self {
            origin,
            job: pod
                .labels()
                .get("job-name")
                .map_or("", String::as_str)
                .into(),
            state: PodState::of(pod),
        }
    }

    fn origin(&self) -> Origin {
        self.origin
    }

    fn within(family: &mut Family) -> &mut HashMap<Key, Self> {
        &mut family.pods
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_that_have_not_been_listed_are_not_zero_jobs() {
        let (jobs, owner) = (Jobs::default(), Key::new("shop", "mail"));
        let count = |owner| jobs.with(owner, &[], |jobs| jobs.map(<[_]>::len));
        let other = Key::new("shop", "post");
        assert_eq!(count(&owner), None);
        *jobs.trusted.lock() = [owner.slot()].into_iter().collect();
        assert_eq!([count(&other), count(&owner)], [None, Some(0)]);
    }
}
