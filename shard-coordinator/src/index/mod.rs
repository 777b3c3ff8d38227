//! Who claims which workload, HPA name and authentication, across all shards.
//!
//! Every replica keeps one, fed by watches. It holds names and hashes, never objects.

mod census;
pub mod claim;
mod ledger;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures::{StreamExt, stream::BoxStream};
use kube::{Resource, runtime::watcher::Config};
use parking_lot::{Mutex, MutexGuard};
use shoal_api::{ScaledJob, ScaledObject, labels};
use shoal_cluster::{Change, Cluster, Key, Unparsed};

pub use self::{census::Census, claim::Claim, ledger::Ledger};

#[derive(Default)]
pub struct Index {
    census: Mutex<Census>,
    has_objects: AtomicBool,
    has_jobs: AtomicBool,
    has_hpas: AtomicBool,
}

impl Index {
    pub fn census(&self) -> MutexGuard<'_, Census> {
        self.census.lock()
    }

    /// Whether it can say who uses an authentication, and if not, why.
    pub fn knows_users(&self) -> Result<(), String> {
        listed(&self.has_objects, "ScaledObjects").and(listed(&self.has_jobs, "ScaledJobs"))
    }

    /// Whether it can say who else scales a workload, and if not, why.
    pub fn knows_rivals(&self) -> Result<(), String> {
        listed(&self.has_objects, "ScaledObjects").and(listed(&self.has_hpas, "HPAs"))
    }

    /// Follows ScaledObjects and ScaledJobs, and reports each claim that gains or loses a holder.
    pub async fn follow_scaled(&self, cluster: &Cluster, changed: impl Fn(Claim)) {
        let objects = Feed::<Unparsed<ScaledObject>> {
            listed: &self.has_objects,
            claims: claim::of_scaled,
            ledger: |census| &census.objects,
            set: Census::store,
        };
        let jobs = Feed::<Unparsed<ScaledJob>> {
            listed: &self.has_jobs,
            claims: claim::of_scaled,
            ledger: |census| &census.jobs,
            set: |census, key, claims| census.jobs.set(key, claims),
        };
        tokio::join!(
            self.follow(objects, cluster.watch(Config::default()), &changed),
            self.follow(jobs, cluster.watch(Config::default()), &changed),
        );
    }

    /// Follows the HPAs that Shoal does not manage. For the others, their ScaledObjects speak.
    pub async fn follow_hpas(&self, cluster: &Cluster) {
        let hpas = Feed {
            listed: &self.has_hpas,
            claims: claim::of_hpa,
            ledger: |census| &census.hpas,
            set: |census, key, claims| census.hpas.set(key, claims),
        };
        let foreign = Config::default().labels(&format!("!{}", labels::SLOT));
        self.follow(hpas, cluster.watch(foreign), drop).await;
    }

    async fn follow<K: Resource>(
        &self,
        feed: Feed<'_, K>,
        mut changes: BoxStream<'_, Change<K>>,
        changed: impl Fn(Claim),
    ) {
        let set = |key: Key, claims| {
            let differing = (feed.set)(&mut self.census(), &key, claims);
            differing.into_iter().for_each(&changed);
        };
        while let Some(change) = changes.next().await {
            match change {
                Change::Applied(object) => set(Key::of(object.meta()), (feed.claims)(&object)),
                Change::Deleted(object) => set(Key::of(object.meta()), Vec::new()),
                Change::Listed(listing) => {
                    let gone: Vec<_> = ((feed.ledger)(&self.census()).keys())
                        .filter(|key| listing.lacks(key))
                        .cloned()
                        .collect();
                    gone.into_iter().for_each(|key| set(key, Vec::new()));
                    feed.listed.store(listing.complete, SeqCst);
                }
                Change::Blind => feed.listed.store(false, SeqCst),
            }
        }
    }
}

/// How the watch of one kind reaches its ledger.
struct Feed<'a, K> {
    listed: &'a AtomicBool,
    claims: fn(&K) -> Vec<Claim>,
    ledger: fn(&Census) -> &Ledger,
    set: fn(&mut Census, &Key, Vec<Claim>) -> Vec<Claim>,
}

fn listed(flag: &AtomicBool, kinds: &str) -> Result<(), String> {
    match flag.load(SeqCst) {
        true => Ok(()),
        false => Err(format!("has not listed the {kinds} yet")),
    }
}
