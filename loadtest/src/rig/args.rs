//! The flags that say what is loaded, what is measured and where the results go.

use std::{net::Ipv4Addr, path::PathBuf, time::Duration};

use shoal_testbed::cluster::{NAMESPACE, Options};

use super::Subject;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The folder for result.json and report.html [default: results/COMMAND]
    #[arg(long, help_heading = "Results")]
    out: Option<PathBuf>,

    /// What to call this run in the report and in a comparison
    #[arg(long, default_value = "Shoal", help_heading = "Results")]
    pub label: String,

    /// Stop and report after this long, such as 90s or 2h
    #[arg(long, default_value = "4h", value_parser = duration, help_heading = "Results")]
    pub time_limit: Duration,

    /// Also measure this process, given as NAME=PID, NAME=METRICS_URL or NAME=PID,METRICS_URL. With
    /// --kubeconfig, give each of the installation's processes, or memory and CPU are left out
    #[arg(long = "process", value_name = "NAME=…", help_heading = "Results")]
    pub processes: Vec<Subject>,

    /// How many operator shards to run
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=64))]
    #[arg(conflicts_with = "kubeconfig", help_heading = "The local cluster")]
    pub shards: u8,

    /// Run kube-controller-manager too, whose HPA asks for every metric every 2 s
    #[arg(
        long,
        conflicts_with = "kubeconfig",
        help_heading = "The local cluster"
    )]
    controllers: bool,

    /// Keep the kubeconfig, logs and pids in this folder, instead of a temporary one
    #[arg(
        long,
        conflicts_with = "kubeconfig",
        help_heading = "The local cluster"
    )]
    dir: Option<PathBuf>,

    /// Load the installation in this kubeconfig's current context, and start no cluster
    #[arg(long, help_heading = "Another cluster")]
    pub kubeconfig: Option<PathBuf>,

    /// The installation's namespace, from which its Leases and table are read
    #[arg(long, default_value = NAMESPACE, requires = "kubeconfig")]
    #[arg(help_heading = "Another cluster")]
    pub namespace: String,

    /// This machine's address as the operator reaches it. The triggers' backends listen there
    #[arg(long, default_value = "127.0.0.1", requires = "kubeconfig")]
    #[arg(help_heading = "Another cluster")]
    pub backend_ip: Ipv4Addr,
}

impl Args {
    pub(super) fn out(&self, command: &str) -> PathBuf {
        let default = || PathBuf::from("results").join(command);
        self.out.clone().unwrap_or_else(default)
    }

    pub(super) fn shape(&self, options: Options) -> Options {
        Options {
            dir: self.dir.clone(),
            shards: self.shards.into(),
            controllers: self.controllers,
            ..options
        }
    }
}

pub fn duration(text: &str) -> anyhow::Result<Duration> {
    Ok(text.parse::<jiff::SignedDuration>()?.try_into()?)
}
