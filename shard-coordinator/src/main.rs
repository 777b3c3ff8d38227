//! `shoal-coordinator`: admits new objects, labels them with their slot, and gives slots to live
//! shards.

mod admission;
mod assignment;
mod authentications;
mod election;
mod index;
mod labelling;
mod metrics;

use std::{process::ExitCode, sync::Arc, time::Duration};

use clap::Parser;
use shoal_api::{ScaledJob, ScaledObject};
use shoal_cluster::{ClusterArgs, events::Recorder};
use shoal_service::{Process, ProcessArgs};
use tokio::time::timeout;

use crate::{
    admission::WebhookArgs, authentications::Authentications, election::Election, index::Index,
};

/// For the events that are still queued at shutdown.
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

/// Spreads ScaledObjects and ScaledJobs over Shoal's shards. Of several coordinators, one leads and
/// the others stand by. All of them serve the admission webhook.
#[derive(Debug, Parser)]
#[command(version)]
struct Args {
    /// This process's name, as shown in the election's Lease
    #[arg(long, env = "POD_NAME", default_value = "shoal-coordinator")]
    name: String,

    #[command(flatten)]
    webhook: WebhookArgs,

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
    let webhook = args.webhook.bind().await?;
    let index = Arc::new(Index::default());
    let (recorder, send_events) = Recorder::new(cluster.clone(), &args.name);
    let authentications = Authentications::new(cluster.clone(), index.clone(), recorder.clone());
    let authentications = Arc::new(authentications);

    let lead = async || {
        tokio::join!(
            assignment::run(&cluster, &election),
            labelling::run::<ScaledObject>(&cluster),
            labelling::run::<ScaledJob>(&cluster),
            authentications.lead(),
        );
    };
    let ready = {
        let (election, index) = (election.clone(), index.clone());
        let (authentications, admits) = (authentications.clone(), webhook.is_some());
        move || {
            election.health()?;
            authentications.health()?;
            if admits { index.knows_rivals() } else { Ok(()) }
        }
    };
    let admit = async {
        if let Some(server) = webhook {
            admission::serve(server, &cluster, &index, stopping.clone()).await;
        }
    };
    let until_stopped = async {
        tokio::join!(election.run(&stopping, lead), admit);
        timeout(FLUSH_LIMIT, recorder.flushed()).await.ok();
    };
    let work = async {
        tokio::select! {
            () = until_stopped => {}
            () = index.follow_scaled(&cluster, |claim| authentications.touch(claim)) => {}
            () = authentications.follow() => {}
            () = send_events => {}
        }
    };
    process.supervise(ready, work).await;
    Ok(())
}
