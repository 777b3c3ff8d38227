//! The three programs under the chart's narrowest roles, and with one permission taken away.

use std::fs;

use anyhow::{Result, ensure};
use shoal_testbed::{
    ControlPlane,
    cluster::Role,
    wait::{self, PATIENCE},
};

use crate::{deployed::start, terminal::Terminal};

#[tokio::test]
async fn the_narrowest_roles_suffice_and_a_missing_permission_is_named() -> Result<()> {
    let plane = ControlPlane::start(Default::default()).await?;
    let terminal = Terminal::open(plane.sandbox(), Some(plane.kubeconfig())).await?;
    let install = r#"kubectl create namespace shop
        helm install shoal "$SHOAL_CHART" -n shoal --create-namespace --set crds.install=false \
            --set watchNamespace=shop,permissions.operator.restrict.secret=true"#;
    terminal.run(install).await?;
    let components = [
        start(&plane, "shoal", Role::Coordinator, "coordinator").await?,
        start(&plane, "shoal", Role::Adapter, "adapter").await?,
        start(&plane, "shoal", Role::Operator, "operator").await?,
    ];
    for component in &components {
        component.wait_until_ready().await?;
        let log = fs::read_to_string(component.process.log_path())?;
        ensure!(!log.contains("forbidden"), log);
    }

    let revoke = "kubectl get role shoal-operator-watched -n shop -o yaml >role.yaml
        sed 's/- jobs$/- cronjobs/' role.yaml | kubectl replace -f -";
    terminal.run(revoke).await?;
    let shard = start(&plane, "shoal", Role::Operator, "hampered").await?;
    wait::until("the permission to be named", PATIENCE, async || {
        let log = fs::read_to_string(shard.process.log_path())?;
        let is_named =
            |line: &str| line.contains("not ready") && line.contains("create jobs.batch in shop");
        ensure!(log.lines().any(is_named), log);
        Ok(())
    })
    .await?;
    assert!(shard.get("/readyz").await.is_err());

    let restore = "grep -v resourceVersion role.yaml | kubectl replace -f -";
    terminal.run(restore).await?;
    shard.wait_until_ready().await
}
