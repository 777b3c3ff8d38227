//! The three programs under the chart's narrowest roles, and with one permission taken away.

use std::{fs, process::Command};

use anyhow::{Result, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, config::Kubeconfig};
use shoal_testbed::{
    ControlPlane,
    cluster::{Component, Role, build_folder},
    wait::{self, PATIENCE},
};

use crate::terminal::Terminal;

/// Starts a program on loopback, with the variables and the account of its Deployment.
async fn start(plane: &ControlPlane, role: Role, name: &str) -> Result<Component> {
    let program = format!("shoal-{role:?}").to_lowercase();
    let deployments = Api::<Deployment>::namespaced(plane.client()?, "shoal");
    let spec = deployments.get(&program).await?.spec.unwrap();
    let mut pod = spec.template.spec.unwrap();
    let sandbox = plane.sandbox();

    let mut kubeconfig = Kubeconfig::read_from(plane.kubeconfig())?;
    let account = pod.service_account_name.unwrap();
    let user = kubeconfig.auth_infos[0].auth_info.as_mut().unwrap();
    user.impersonate = Some(format!("system:serviceaccount:shoal:{account}"));
    let kubeconfig = sandbox.write(name, serde_json::to_string(&kubeconfig)?)?;

    let mut command = Command::new(build_folder()?.join(program));
    command.env_clear().env("KUBECONFIG", kubeconfig);
    let metrics_address = sandbox.free_address()?;
    for variable in pod.containers.remove(0).env.unwrap() {
        let value = match variable.name.as_str() {
            "POD_NAME" => name.into(),
            "POD_NAMESPACE" => "shoal".into(),
            "POD_IP" => "127.0.0.1".into(),
            "SHOAL_METRICS_BIND_ADDRESS" => metrics_address.to_string(),
            name if name.ends_with("BIND_ADDRESS") => sandbox.free_address()?.to_string(),
            _ => variable.value.unwrap_or_default(),
        };
        command.env(variable.name, value);
    }
    command.env(
        "SHOAL_PAGE_PORT",
        sandbox.free_address()?.port().to_string(),
    );
    Ok(Component {
        role,
        process: sandbox.spawn(name, &mut command)?,
        metrics_address,
        address: None,
    })
}

#[tokio::test]
async fn the_narrowest_roles_suffice_and_a_missing_permission_is_named() -> Result<()> {
    let plane = ControlPlane::start(Default::default()).await?;
    let terminal = Terminal::open(plane.sandbox(), Some(plane.kubeconfig())).await?;
    let install = r#"kubectl create namespace shop
        helm install shoal "$SHOAL_CHART" -n shoal --create-namespace --set crds.install=false \
            --set watchNamespace=shop,permissions.operator.restrict.secret=true"#;
    terminal.run(install).await?;
    let components = [
        start(&plane, Role::Coordinator, "coordinator").await?,
        start(&plane, Role::Adapter, "adapter").await?,
        start(&plane, Role::Operator, "operator").await?,
    ];
    for component in &components {
        component.wait_until_ready().await?;
        let log = fs::read_to_string(component.process.log_path())?;
        ensure!(!log.contains("forbidden"), log);
    }

    let revoke = "kubectl get role shoal-operator-watched -n shop -o yaml >role.yaml
        sed 's/- jobs$/- cronjobs/' role.yaml | kubectl replace -f -";
    terminal.run(revoke).await?;
    let shard = start(&plane, Role::Operator, "hampered").await?;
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
