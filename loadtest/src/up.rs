//! `up`: a cluster that runs until it is told to stop, for people and scripts.

use std::path::PathBuf;

use anyhow::Result;
use shoal_testbed::{Cluster, cluster::Options, tools};

use crate::interrupt::Interrupt;

#[derive(clap::Args)]
pub struct Args {
    /// The folder for `kubeconfig`, `pids/`, `logs/` and, once the cluster can be used, `ready`.
    /// An earlier run's files are replaced; other files are left alone
    #[arg(long)]
    dir: PathBuf,

    /// How many operator shards to run
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=64))]
    shards: u8,

    /// Leave kube-controller-manager out: no HPA runs, and no pod is created
    #[arg(long)]
    no_controllers: bool,
}

pub async fn run(args: Args, mut interrupt: Interrupt) -> Result<()> {
    let cluster = interrupt.cancels(start(args)).await?;
    loop {
        tokio::select! {
            death = cluster.sandbox().next_death() => eprintln!("{death}"),
            () = interrupt.next() => break,
        }
    }

    println!("Stopping");
    // A second interrupt cuts the orderly stop short.
    tokio::select! {
        () = cluster.stop() => {}
        () = interrupt.next() => {}
    }
    Ok(())
}

async fn start(args: Args) -> Result<Cluster> {
    println!("Starting a control plane and Shoal");
    let cluster = Cluster::start(Options {
        dir: Some(args.dir),
        shards: args.shards.into(),
        controllers: !args.no_controllers,
        ..Options::default()
    })
    .await?;

    println!("Ready. There is no node, so pods stay Pending. Ctrl-C stops everything.\n");
    for component in cluster.components() {
        let (name, address) = (component.name(), component.metrics_address);
        println!("  {name:<12} http://{address}/metrics");
    }
    println!("  {:<12} {}", "live page", cluster.page_url());
    let logs = cluster.sandbox().dir().join("logs");
    println!("  {:<12} {}\n", "logs", logs.display());
    let kubeconfig = cluster.control_plane().kubeconfig();
    println!("  export KUBECONFIG={}", kubeconfig.display());
    let kubectl = tools::KUBECTL.installed().unwrap_or("kubectl".into());
    println!("  {} get scaledobjects -A", kubectl.display());
    Ok(cluster)
}
