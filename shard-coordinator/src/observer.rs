//! All that a coordinator does with `--observe-only`: slots, the certificate and the live page.

use std::sync::Arc;

use shoal_cluster::Cluster;
use shoal_service::Process;

use crate::{
    Args, assignment, certificates::Certificates, election::Election, keda::Keda, page,
    reports::ReportCollector,
};

pub async fn start(args: &Args, cluster: Cluster, process: Process) -> anyhow::Result<()> {
    let election = Arc::new(Election::new(&cluster, &args.name));
    let identity = args.identity.load()?;
    let certificates = Certificates::new(&args.certificates, &identity, cluster.clone())?;
    let certificates = Arc::new(certificates);
    let collector = Arc::new(ReportCollector::new(identity.client()?));
    let (keda, stopping) = (Keda::ignored(), process.stopping.clone());

    let lead = async || {
        let assign = assignment::run(&cluster, &election, &keda);
        tokio::join!(certificates.lead(), assign);
    };
    let work = async {
        tokio::select! {
            () = election.run(&stopping, lead) => {}
            () = collector.run(&cluster) => {}
            () = page::serve(&args.page, collector.clone()) => {}
            () = shoal_cluster::identity::follow(&cluster, &identity) => {}
        }
    };
    let ready = {
        let (election, certificates) = (election.clone(), certificates.clone());
        move || election.health().and(certificates.health())
    };
    process.supervise(ready, work).await;
    Ok(())
}
