//! `soak`: the scenarios in which KEDA's users met leaks, each run until one would show.

mod ballast;
mod broken;
pub mod canary;
mod churn;
mod cron;
mod kafka;
mod pubsub;
mod verdict;

use std::time::Duration;

use anyhow::Result;
use clap::{ValueEnum, value_parser};
use serde_json::{Value, json};
use shoal_testbed::{
    Google,
    cluster::{Extras, Options},
};

use self::canary::Canary;
use crate::{
    interrupt::Interrupt,
    rig::{self, Group, Kind, Rig, Workloads},
};

/// The name of each namespace's Secret and TriggerAuthentication.
const CREDENTIALS: &str = "credentials";
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The scenarios to run [default: all]
    #[arg(long = "scenario", value_delimiter = ',')]
    scenarios: Vec<Scenario>,

    /// Polls or requests to judge in each scenario. A quarter as many again are the warm-up
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u32).range(20..))]
    operations: u32,

    /// Objects in each scenario, each polled every second. `cron` has at most 50
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(8..=50_000))]
    objects: u32,

    /// MiB by which a process may grow after the warm-up. The ballast may cost five times this
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    max_growth: u32,

    /// For `ballast`: MiB of Secrets
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(..=2000))]
    secrets_mib: u32,

    /// For `ballast`: Pods
    #[arg(long, default_value_t = 20_000, value_parser = value_parser!(u32).range(..=200_000))]
    pods: u32,

    /// Also judge a process that leaks on purpose, to see the verdict fail
    #[arg(long)]
    canary: bool,

    #[command(flatten)]
    rig: rig::Args,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Scenario {
    /// Cron triggers are read through the adapter without pause, and some requests are cancelled
    Cron,
    /// Every read of Pub/Sub fails, beside healthy Prometheus triggers
    Pubsub,
    /// The HPAs of Kafka triggers have their status updated all the time
    Kafka,
    /// Prometheus answers 404, refuses, has a bad certificate, hangs or gives several series
    Broken,
    /// ScaledJobs on Pub/Sub whose Jobs keep finishing
    Jobs,
    /// Objects are created, edited and deleted under new names, while shards join and leave
    Churn,
    /// Secrets and Pods that nothing refers to
    Ballast,
}

struct Soak<'a> {
    rig: &'a Rig,
    args: &'a Args,
    objects: usize,
    google: &'a Google,
}

pub async fn run(args: Args, interrupt: Interrupt) -> Result<()> {
    let google = Google::start()?;
    let options = Options {
        operator: Extras::default()
            .env("SHOAL_GCP_MONITORING_URL", google.monitoring_url())
            .env("GCE_METADATA_HOST", google.metadata_host()),
        ..Options::default()
    };
    let work = async |rig: &Rig| {
        let soak = Soak {
            rig,
            args: &args,
            objects: args.objects as usize,
            google: &google,
        };
        soak.run().await
    };
    rig::conduct("soak", &args.rig, options, interrupt, work).await
}

impl Soak<'_> {
    async fn run(&self) -> Result<()> {
        let (rig, chosen) = (self.rig, &self.args.scenarios);
        anyhow::ensure!(
            !rig.subjects().is_empty(),
            "there is nothing to judge: name the installation's processes with --process"
        );
        let all = Scenario::value_variants().iter();
        for scenario in all.filter(|it| chosen.is_empty() || chosen.contains(it)) {
            let name = rig::flag_name(scenario);
            if let Some(why) = self.obstacle(*scenario) {
                rig.journal.skip(&name, why);
                continue;
            }
            rig.journal.section(format!("Scenario: {name}"));
            let _canary = match self.args.canary {
                true => Some(Canary::start(rig).await?),
                false => None,
            };
            match scenario {
                Scenario::Cron => self.cron().await,
                Scenario::Pubsub => self.failing_pubsub().await,
                Scenario::Kafka => self.kafka().await,
                Scenario::Broken => self.broken().await,
                Scenario::Jobs => self.jobs().await,
                Scenario::Churn => self.churn().await,
                Scenario::Ballast => self.ballast().await,
            }?;
            rig.clear().await?;
        }
        Ok(())
    }

    fn obstacle(&self, scenario: Scenario) -> Option<&'static str> {
        match scenario {
            Scenario::Pubsub | Scenario::Jobs if self.rig.local.is_none() => {
                Some("only the local cluster's shards call the stand-in for Google")
            }
            Scenario::Kafka if !self.args.rig.backend_ip.is_loopback() => {
                Some("the broker listens on loopback only")
            }
            _ => None,
        }
    }

    async fn workloads(&self, name: &'static str) -> Result<Workloads<'_>> {
        Workloads::new(self.rig, name, self.objects, INTERVAL.as_secs() as u32).await
    }

    /// Gives each object a Deployment and these triggers, and waits for the HPAs.
    async fn populate(
        &self,
        workloads: &Workloads<'_>,
        size: usize,
        triggers: impl Fn(usize) -> Vec<Value>,
    ) -> Result<()> {
        workloads.create_deployments(0..size).await?;
        workloads.create_scaled_objects(0..size, triggers).await?;
        workloads.await_hpas(size).await
    }

    /// Puts one parameter into every namespace, for triggers that are [`authenticated`].
    async fn provide(&self, group: &Group, parameter: &str, value: &str) -> Result<()> {
        let provide = async |first| {
            let metadata = json!({"name": CREDENTIALS});
            let secret = json!({"metadata": metadata, "stringData": {"value": value}});
            group.create(Kind::Secret, first, secret).await?;
            let reference = json!({"parameter": parameter, "name": CREDENTIALS, "key": "value"});
            let object = json!({"metadata": metadata, "spec": {"secretTargetRef": [reference]}});
            group
                .create(Kind::TriggerAuthentication, first, object)
                .await
        };
        let journal = &self.rig.journal;
        journal.each("Credentials", group.firsts(), provide).await
    }

    /// Waits until `count` has reached `goal`, and returns where it then stands.
    async fn reach(&self, goal: usize, count: impl Fn() -> u64) -> Result<usize> {
        let probe = async || Ok(count() as usize);
        let what = "Operations, to the next sample";
        self.rig.journal.count_to(what, goal, probe).await?;
        Ok(count() as usize)
    }
}

fn authenticated(mut trigger: Value) -> Value {
    trigger["authenticationRef"] = json!({"name": CREDENTIALS});
    trigger
}
