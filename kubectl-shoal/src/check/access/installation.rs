//! The settings of the Shoal or KEDA that is installed, as they would be under this release's chart.

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, ResourceExt, api::ListParams};
use serde::Deserialize;

use super::settings::{
    ACCOUNTS, GRANTS, NOTHING, PROJECTED_TOKEN, Settings, TOKEN_MODE, VAULT_AUDIENCES,
    VAULT_TOKEN_FILE,
};
use crate::connection::Connection;

/// An observing Shoal runs beside KEDA, so it comes first.
const OPERATORS: [&str; 2] = [
    "app.kubernetes.io/name=shoal,app.kubernetes.io/component=operator",
    "app.kubernetes.io/name=keda-operator",
];

pub async fn settings(connection: &Connection) -> Result<Settings> {
    let api = Api::<Deployment>::all(connection.client.clone());
    let mut found = None;
    for selector in OPERATORS {
        let params = ListParams::default().labels(selector);
        let all = (connection.call(api.list(&params)).await).context("cannot list Deployments")?;
        // Any tenant can give a Deployment these labels.
        let places: Vec<_> = all.iter().filter_map(ResourceExt::namespace).collect();
        anyhow::ensure!(
            places.len() < 2,
            "there is an operator in each of {}",
            places.join(", ")
        );
        found = all.items.into_iter().next();
        if found.is_some() {
            break;
        }
    }
    let mut settings = found.map(of_deployment).unwrap_or_default();
    take_kedas_audiences(&mut settings);
    if settings.get(TOKEN_MODE).is_none() {
        // Its Vaults have been sent the API server's tokens, and may accept no others.
        if settings.get(VAULT_TOKEN_FILE).is_none() {
            settings.set(VAULT_TOKEN_FILE, NOTHING);
        }
        if matches!(settings.get(GRANTS), None | Some("*=*")) {
            settings.grant_by_default();
        }
    }
    Ok(settings)
}

fn of_deployment(deployment: Deployment) -> Settings {
    let mut settings = Settings::new(&deployment.namespace().unwrap_or_default());
    let pod = deployment.spec.and_then(|spec| spec.template.spec);
    let container = pod.and_then(|pod| pod.containers.into_iter().next());
    let container = container.unwrap_or_default();
    for variable in container.env.into_iter().flatten() {
        if let Some(value) = variable.value {
            settings.set(&variable.name, value);
        }
    }
    for arg in container.args.iter().flatten() {
        let arg = arg.trim_start_matches('-');
        let (flag, value) = arg.split_once('=').unwrap_or((arg, "true"));
        settings.set_flag(flag, value);
    }
    settings
}

/// KEDA has had these since 2.21.
fn take_kedas_audiences(settings: &mut Settings) {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Entry {
        audience: String,
        namespace: Option<String>,
        service_account_name: Option<String>,
    }
    let text = settings.get("KEDA_SERVICE_ACCOUNT_TOKEN_AUDIENCES");
    let Some(entries) = text.and_then(|it| serde_saphyr::from_str::<Vec<Entry>>(it).ok()) else {
        return;
    };
    let account = |it: &Entry| {
        let (namespace, name) = it
            .namespace
            .as_ref()
            .zip(it.service_account_name.as_ref())?;
        Some(format!("{namespace}/{name}={}", it.audience))
    };
    let accounts: Vec<_> = entries.iter().filter_map(account).collect();
    let audiences: Vec<_> = entries.iter().map(|it| &*it.audience).collect();
    settings.set(ACCOUNTS, accounts.join(","));
    settings.set(VAULT_AUDIENCES, audiences.join(","));
    settings.set(VAULT_TOKEN_FILE, PROJECTED_TOKEN);
}
