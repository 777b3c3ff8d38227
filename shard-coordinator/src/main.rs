//! `shoal-coordinator`: labels new objects with their slot, and gives slots to live shards.

mod assignment;
mod election;
mod labelling;
mod metrics;

use std::{process::ExitCode, sync::Arc};

use clap::Parser;
use shoal_api::{ScaledJob, ScaledObject};
use shoal_cluster::ClusterArgs;
use shoal_service::{Process, ProcessArgs};

use crate::election::Election;

/// Spreads ScaledObjects and ScaledJobs over Shoal's shards. Of several coordinators, one works and
/// the others stand by.
#[derive(Debug, Parser)]
#[command(version)]
struct Args {
    /// This process's name, as shown in the election's Lease
    #[arg(long, env = "POD_NAME", default_value = "shoal-coordinator")]
    name: String,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    process: ProcessArgs,
}

fn main() -> ExitCode {
    let args = Args::parse();
    shoal_service::run(&args.process, async |process| start(&args, process).await)
}

async fn start(args: &Args, process: Process) -> anyhow::Result<()> {
    metrics::register();
    let cluster = args.cluster.connect().await?;
    let election = Arc::new(Election::new(&cluster, &args.name));
    let stopping = process.stopping.clone();

    let lead = async || {
        tokio::join!(
            assignment::run(&cluster, &election),
            labelling::run::<ScaledObject>(&cluster),
            labelling::run::<ScaledJob>(&cluster),
        );
    };
    let ready = {
        let election = election.clone();
        move || election.health()
    };
    process
        .supervise(ready, election.run(&stopping, lead))
        .await;
    Ok(())
}
