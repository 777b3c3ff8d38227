//! Each fault: how it is caused, what shows that it is over, and how its victim comes back.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::ConfigMap};
use kube::{Api, ResourceExt};
use serde_json::json;
use shoal_api::labels::SLOT;
use shoal_sharding::Table;
use shoal_testbed::{
    Cluster, Signal,
    cluster::Component,
    control_plane::{Gate, Passage},
    wait::{self, PATIENCE},
};
use tokio::time::sleep;

use super::checker::Checker;
use crate::rig::{Group, Kind, Rig};

const ELECTION: &str = "shoal-coordinator";
const API_SERVER: &str = "kube-apiserver";
/// Prime to the checker's ten kinds of object, so that some of each lose their label.
const STRIP_EVERY: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Fault {
    /// SIGKILL. It starts again once the others have its slots
    KillShard,
    /// SIGSTOP. It thaws once the others have its slots
    FreezeShard,
    /// Its traffic with the API server stalls, and flows again once the others have its slots
    CutOffShard,
    /// SIGKILL to the leader. It starts again once the standby leads
    KillCoordinator,
    /// SIGSTOP to the leader. It thaws once the standby leads
    FreezeCoordinator,
    /// SIGKILL. It starts again at once
    KillAdapter,
    /// SIGSTOP, for --hold
    FreezeAdapter,
    /// SIGKILL. It starts again at once
    RestartApiServer,
    /// Every watch of every process ends with 410 Gone
    ExpireWatches,
    /// The ConfigMap that says which shard owns each slot
    DeleteTable,
    /// From one in seven ScaledObjects and HPAs, and from every ScaledJob
    StripLabels,
    /// Every new request of every process is answered with 429, for --hold
    Throttle,
}

/// A fault that has been inflicted.
pub struct Harm {
    fault: Fault,
    victim: Option<Component>,
    /// When the recovery could begin: at the fault, or at the end of one that was held.
    pub since: Instant,
    pub story: String,
}

impl Harm {
    /// The shard that the others must stand in for.
    pub fn lost_shard(&self) -> Option<&str> {
        use Fault::*;
        let victim = self.victim.as_ref().map(Component::name);
        victim.filter(|_| matches!(self.fault, KillShard | FreezeShard | CutOffShard))
    }
}

pub struct Trial<'a> {
    pub rig: &'a Rig,
    pub checker: Checker<'a>,
    /// How long a fault lasts that does not end by itself.
    pub hold: Duration,
}

impl Trial<'_> {
    /// Also changes the triggers' values, so that there is scaling to do while the fault lasts.
    pub(super) async fn inflict(&self, fault: Fault, pick: usize) -> Result<Harm> {
        use Fault::*;
        let victim = match fault {
            KillShard | FreezeShard | CutOffShard => {
                let shards = self.cluster()?.shards();
                Some(shards[pick % shards.len()].clone())
            }
            KillCoordinator | FreezeCoordinator => {
                Some(self.cluster()?.component(&self.leader().await?)?)
            }
            KillAdapter | FreezeAdapter => Some(self.cluster()?.component("adapter")?),
            _ => None,
        };
        let name = victim.as_ref().map_or("", Component::name);
        let signal = |signal| self.cluster()?.process(name)?.signal(signal);
        let held = format!("from the end of {:?}", self.hold);
        let (mut since, mut story) = (Instant::now(), name.to_owned());

        self.checker.swing();
        match fault {
            KillShard | KillCoordinator => signal(Signal::KILL)?,
            FreezeShard | FreezeCoordinator => signal(Signal::STOP)?,
            CutOffShard => self.cluster()?.gate(name)?.set(Passage::Silent),
            KillAdapter => self.cluster()?.sandbox().restart(name)?,
            RestartApiServer => {
                self.cluster()?.sandbox().restart(API_SERVER)?;
                story = "with the API server's own start".into();
            }
            FreezeAdapter => {
                signal(Signal::STOP)?;
                sleep(self.hold).await;
                signal(Signal::CONT)?;
                (since, story) = (Instant::now(), held);
            }
            ExpireWatches => {
                let gates = self.gates()?;
                let hindered = hindered_from_now(&gates);
                gates.iter().for_each(|gate| gate.expire_watches());
                story = format!("at least {} watches", hindered.await?);
            }
            Throttle => {
                let gates = self.gates()?;
                let hindered = hindered_from_now(&gates);
                gates.iter().for_each(|gate| gate.set(Passage::Throttled));
                sleep(self.hold).await;
                let refused = hindered.await?;
                gates.iter().for_each(|gate| gate.set(Passage::Open));
                (since, story) = (Instant::now(), format!("{held} and {refused} refusals"));
            }
            DeleteTable => {
                let maps = Api::<ConfigMap>::namespaced(self.rig.client.clone(), &self.rig.home);
                maps.delete(Table::NAME, &Default::default()).await?;
            }
            StripLabels => story = format!("{} labels", self.strip_labels().await?),
        }
        Ok(Harm {
            fault,
            victim,
            since,
            story,
        })
    }

    /// Waits for what only this fault breaks.
    pub(super) async fn await_repair(&self, harm: &Harm) -> Result<()> {
        match (harm.fault, &harm.victim) {
            (Fault::KillCoordinator | Fault::FreezeCoordinator, Some(victim)) => {
                wait::until("the standby to lead", PATIENCE, async || {
                    self.rig.journal.progress("Waiting for the standby to lead");
                    ensure!(self.leader().await? != victim.name(), "it does not");
                    Ok(())
                })
                .await
            }
            (Fault::StripLabels, _) => {
                for (group, kind, size, _) in self.labelled() {
                    let objects = group.mirror(kind, |it| it.labels().contains_key(SLOT));
                    let count = async || Ok(objects.count(|has_slot| *has_slot));
                    let what = format!("{kind:?}s with a slot");
                    self.rig.journal.count_to(&what, size, count).await?;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn mend(&self, harm: &Harm) -> Result<()> {
        let Some(cluster) = &self.rig.local else {
            return Ok(());
        };
        if let Some(victim) = &harm.victim {
            match harm.fault {
                Fault::KillShard | Fault::KillCoordinator => {
                    cluster.sandbox().restart(victim.name())?;
                }
                Fault::FreezeShard | Fault::FreezeCoordinator => {
                    victim.process.signal(Signal::CONT)?;
                }
                Fault::CutOffShard => cluster.gate(victim.name())?.set(Passage::Open),
                _ => {}
            }
        }
        for component in cluster.components() {
            component.wait_until_ready().await?;
        }
        Ok(())
    }

    async fn strip_labels(&self) -> Result<usize> {
        let mut stripped = 0;
        for (group, kind, size, every) in self.labelled() {
            let strip = async |index| {
                let patch = json!({"metadata": {"labels": {SLOT: null}}});
                group.patch(kind, index, "", patch).await
            };
            let chosen = (0..size).step_by(every);
            stripped += chosen.len();
            self.rig.journal.each("Labels", chosen, strip).await?;
        }
        Ok(stripped)
    }

    /// What carries a slot label: how many there are, and one in how many loses it.
    fn labelled(&self) -> [(&Group, Kind, usize, usize); 3] {
        let checker = &self.checker;
        let (objects, size) = (&checker.workloads.group, checker.size);
        [
            (objects, Kind::ScaledObject, size, STRIP_EVERY),
            (
                objects,
                Kind::HorizontalPodAutoscaler,
                size,
                STRIP_EVERY + 2,
            ),
            (
                &checker.queues.group,
                Kind::ScaledJob,
                checker.scaled_jobs,
                1,
            ),
        ]
    }

    async fn leader(&self) -> Result<String> {
        let leases = Api::<Lease>::namespaced(self.rig.client.clone(), &self.rig.home);
        let spec = leases.get(ELECTION).await?.spec;
        let holder = spec.and_then(|spec| spec.holder_identity);
        holder
            .filter(|name| !name.is_empty())
            .context("no coordinator leads")
    }

    fn cluster(&self) -> Result<&Cluster> {
        let cluster = self.rig.local.as_ref();
        cluster.context("this fault needs the local cluster")
    }

    fn gates(&self) -> Result<Vec<Arc<Gate>>> {
        let (cluster, components) = (self.cluster()?, self.cluster()?.components());
        components
            .iter()
            .map(|it| cluster.gate(it.name()))
            .collect()
    }
}

/// Resolves to the requests that the gates have hindered since this call, once there is one.
fn hindered_from_now(gates: &[Arc<Gate>]) -> impl Future<Output = Result<usize>> {
    let total = || gates.iter().map(|gate| gate.hindered()).sum::<usize>();
    let before = total();
    wait::until("the fault to reach a request", PATIENCE, async move || {
        ensure!(total() > before, "it has reached none");
        Ok(total() - before)
    })
}
