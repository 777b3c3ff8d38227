//! A program as the chart deploys it, but without a node.

use std::{fs, process::Command};

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use shoal_testbed::{
    ControlPlane,
    cluster::{Component, Role, build_folder},
};

/// Starts a program on loopback, with the variables and the account of its Deployment. A
/// coordinator's address is that of its page.
pub async fn start(
    plane: &ControlPlane,
    namespace: &str,
    role: Role,
    name: &str,
) -> Result<Component> {
    let program = format!("shoal-{role:?}").to_lowercase();
    let deployments = Api::<Deployment>::namespaced(plane.client()?, namespace);
    let spec = deployments.get(&program).await?.spec.unwrap();
    let mut pod = spec.template.spec.unwrap();
    let sandbox = plane.sandbox();

    let account = pod.service_account_name.unwrap();
    let user = format!("system:serviceaccount:{namespace}:{account}");
    let kubeconfig = sandbox.write(name, fs::read(plane.kubeconfig_in(&user, None)?)?)?;

    let mut command = Command::new(build_folder()?.join(program));
    command.env_clear().env("KUBECONFIG", kubeconfig);
    let metrics_address = sandbox.free_address()?;
    for variable in pod.containers.remove(0).env.unwrap() {
        let value = match variable.name.as_str() {
            "POD_NAME" => name.into(),
            "POD_NAMESPACE" => namespace.into(),
            "POD_IP" => "127.0.0.1".into(),
            "SHOAL_METRICS_BIND_ADDRESS" => metrics_address.to_string(),
            name if name.ends_with("BIND_ADDRESS") => sandbox.free_address()?.to_string(),
            _ => variable.value.unwrap_or_default(),
        };
        command.env(variable.name, value);
    }
    let page = sandbox.free_address()?;
    command.env("SHOAL_PAGE_PORT", page.port().to_string());
    Ok(Component {
        role,
        process: sandbox.spawn(name, &mut command)?,
        metrics_address,
        address: (role == Role::Coordinator).then_some(page),
    })
}
