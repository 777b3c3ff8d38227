//! `shoal-operator`: one shard.
//!
//! `membership` holds the Lease and follows the table, which opens and closes the `fence`. A
//! `controller` for each kind watches the objects of the shard's slots, and runs each when it is due.
//! What a run does is in `scaled_object` and `scaled_job`: both poll through `triggers`, have
//! `shoal_scaling` decide, and carry out what it says.

mod args;
mod context;
mod controller;
mod differences;
mod fence;
mod grpc;
mod keda;
mod membership;
mod metrics;
mod pod;
mod problems;
mod report;
mod scaled_job;
mod scaled_object;
mod seat;
mod series;
mod shard;
mod targets;
mod trial;
mod triggers;
mod usage;

use std::{future::pending, process::ExitCode, sync::Arc, time::Duration};

use clap::Parser;
use futures::{FutureExt, future::join};
use shoal_cloudevents::CloudEvents;
use shoal_cluster::{Need, Permissions, events::Recorder};
use shoal_service::{Process, Server, first_of, tls::Clients};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::{args::Args, membership::Membership, shard::Shard};

/// For queued events at exit.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

/// The writes. A watch that is refused shows by itself.
const NEEDS: &[Need] = &[
    Need::Watched(&["patch"], "scaledobjects.keda.sh"),
    Need::Watched(&["update"], "scaledobjects.keda.sh/status"),
    Need::Watched(&["patch"], "scaledjobs.keda.sh"),
    Need::Watched(&["update"], "scaledjobs.keda.sh/status"),
    Need::Watched(
        &["get", "create", "update", "delete"],
        "horizontalpodautoscalers.autoscaling",
    ),
    Need::Watched(&["get", "update"], "deployments.apps/scale"),
    Need::Watched(&["get", "create", "delete"], "jobs.batch"),
    Need::Watched(&["create"], "events.events.k8s.io"),
];

fn main() -> ExitCode {
    let args = Args::parse();
    shoal_service::run(&args.process, async |process| start(&args, process).await)
}

async fn start(args: &Args, process: Process) -> anyhow::Result<()> {
    let cluster = args.cluster.connect().await?;
    let identity = args.identity.load()?;
    let tls = identity.server(Clients::Peers)?;
    let permissions = Arc::new(Permissions::new(cluster.clone(), NEEDS));
    let mut settings = args.triggers.settings(&cluster)?;
    settings.cloud = args.credentials.cloud();
    settings.secrets = args.credentials.secrets(&cluster);
    let cloud_events = CloudEvents::new(&args.cloud_events, cluster.clone(), settings.clone());
    let server = Server::bind(args.grpc_bind_address).await?.with_tls(tls);
    let address = args.advertised_address(server.address()?)?;
    let (events, send_events) = Recorder::new(cluster.clone(), &args.name, cloud_events.clone());
    let shard = Arc::new(Shard::new(args, settings, cluster, events, cloud_events)?);
    (shard.cloud_events).authenticate_with(shard.scalers.resolver.clone());
    let context = &*shard.context;
    let slots = shard.scaled_objects.slots();
    let membership = Membership::new(context, &args.name, address, args.lease_duration, slots);
    metrics::register();
    shard.register_metrics();
    let observes = context.cluster.observes_only();
    match observes {
        // KEDA's series would count twice in dashboards and alerts.
        true => series::register_differences(shard.clone()),
        false => series::register(shard.clone(), args.per_object_metrics),
    }

    // The shard works and answers until its slots have gone to others, and only then stops.
    let stopping = process.stopping.clone();
    let departed = CancellationToken::new();
    let belong = async {
        // Slots would be wasted on a shard that cannot write, that the adapter cannot call, or that
        // does not know the policies. Without slots it acts on no object.
        let able = async {
            tokio::join!(
                permissions.confirm(),
                identity.usable(),
                context.policies.known()
            )
        };
        if stopping.run_until_cancelled(able).await.is_some() {
            membership.run(&stopping).await;
        }
        departed.cancel();
        drop(timeout(FLUSH_LIMIT, context.events.flushed()).await);
    };
    let serve = server.serve(grpc::routes(shard.clone()), departed.clone());
    let work = first_of([
        Box::pin(join(belong, serve).map(drop)),
        Box::pin(shard.run()),
        Box::pin(send_events),
        match observes {
            true => Box::pin(pending()),
            false => Box::pin(shard.cloud_events.run()),
        },
        Box::pin(shoal_cluster::identity::follow(&context.cluster, &identity)),
    ]);
    let ready = {
        let (shard, identity, permissions) = (shard.clone(), identity.clone(), permissions.clone());
        move || {
            permissions.health()?;
            shoal_cluster::watch_health()?;
            identity.health()?;
            shard.health()
        }
    };
    process.supervise(ready, work).await;
    Ok(())
}
