//! The changelog's steps, on a node where lent credentials are in use.
//!
//! `SHOAL_PREVIOUS_RELEASE` may name a folder with the last release's three programs and its chart,
//! as `chart`. Without it, this build is installed with the same values, and refuses them at first.

use std::{env, path::PathBuf};

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_testbed::{
    CountingBackend, Site,
    node::{ADDRESS, Node},
    tools::VAULT,
    wait::{self, PATIENCE},
    workload::Namespace,
};

use crate::{
    tenants::{self, OBJECTS},
    terminal::{Terminal, repository},
};

const PREVIOUS_IMAGE: (&str, &str) = ("node.invalid/shoal", "previous");

pub async fn install_and_upgrade(node: &Node, terminal: &Terminal) -> Result<()> {
    let plane = node.control_plane();
    let (backend, vault) = (
        CountingBackend::start_at(ADDRESS)?,
        format!("http://{ADDRESS}:8200"),
    );
    OBJECTS.iter().for_each(|(_, name)| backend.set(name, 10.0));
    let _vault = start_vault(node, terminal, &vault).await?;
    let mut values = json!({
        "replicaCount": 3,
        "vaultAddresses": [vault],
        "cloudIdentity": {"hosts": [ADDRESS]},
        "permissions": {"operator": {"restrict": {"serviceAccountTokenCreationRoles": [{"namespace": "mail", "name": "reader"}]}}},
        "operator": {"env": [
            {"name": "AWS_ACCESS_KEY_ID", "value": "id"},
            {"name": "AWS_SECRET_ACCESS_KEY", "value": "hunter2"},
        ]},
    });
    let previous = env::var_os("SHOAL_PREVIOUS_RELEASE").map(PathBuf::from);
    let mut chart = repository().join("charts/shoal");
    if let Some(folder) = &previous {
        let (repository, tag) = PREVIOUS_IMAGE;
        node.import_shoal(&format!("{repository}:{tag}"), folder)
            .await?;
        (chart, values["image"]) = (folder.join("chart"), json!({"tag": tag}));
    } else {
        values["hashiCorpVault"] = json!({"kubernetesAuth": {"audience": ""}});
    }
    plane.sandbox().write("before.yaml", values.to_string())?;
    let install = format!(
        r#"helm install shoal "{}" -n shoal -f "$SHOAL_VALUES" -f before.yaml --wait"#,
        chart.display()
    );
    let namespaces = tenants::namespaces(plane.client()?).await?;
    terminal.run(&install).await?;
    tenants::move_in(&namespaces, terminal, "shoal", &backend.url(), &vault).await?;
    all_are(
        &namespaces,
        if previous.is_some() { "True" } else { "False" },
    )
    .await?;
    let generations = "for it in mail news; do kubectl get deployments -n $it -o custom-columns=:.metadata.generation; done";
    let before = terminal.run(generations).await?;

    let steps = terminal.follow("CHANGELOG.md", "Unreleased").await?;
    println!("{steps}");
    wait::until("the old shards to end", PATIENCE, async || {
        let pods = "kubectl get pods -n shoal -l app.kubernetes.io/component=operator -o custom-columns=:.spec.containers[0].image --no-headers";
        let images = terminal.run(pods).await?;
        ensure!(images.lines().count() == 3 && !images.contains(PREVIOUS_IMAGE.1), images);
        Ok(())
    })
    .await?;
    let reads = OBJECTS.map(|(_, name)| (name, backend.count(name)));
    wait::until("every trigger to be read", PATIENCE, async || {
        ensure!(
            reads
                .iter()
                .all(|(name, count)| backend.count(name) > count + 2)
        );
        Ok(())
    })
    .await?;
    all_are(&namespaces, "True").await?;
    ensure!(
        terminal.run(generations).await? == before,
        "a workload was scaled"
    );
    ensure!(
        terminal
            .run("kubectl shoal check -A")
            .await?
            .contains("0 errors")
    );
    terminal.run("kubectl delete scaledobjects,triggerauthentications,clustertriggerauthentications --all -A").await?;
    Ok(())
}

async fn all_are(namespaces: &[Namespace], status: &str) -> Result<()> {
    for (namespace, name) in OBJECTS {
        let namespace = namespaces.iter().find(|it| it.name() == namespace).unwrap();
        namespace.wait_for_condition(name, "Ready", status).await?;
    }
    Ok(())
}

/// It has no reviewer of its own, so a login needs a token that the API server accepts.
async fn start_vault(node: &Node, terminal: &Terminal, address: &str) -> Result<Site> {
    let (site, plane) = (Site::new()?, node.control_plane());
    let args = format!(
        "server -dev -dev-no-store-token -dev-root-token-id root -dev-listen-address {ADDRESS}:8200"
    );
    site.start("vault", VAULT.command().await?, &args)?;
    site.sandbox
        .write("cluster.pem", plane.authorities().cluster.certificate())?;
    site.sandbox.write(
        "reader.hcl",
        r#"path "secret/*" { capabilities = ["read"] }"#,
    )?;
    let run = async |args: &str| {
        let mut command = VAULT.command().await?;
        command.envs([("VAULT_ADDR", address), ("VAULT_TOKEN", "root")]);
        site.run(command, args).await
    };
    site.until("Vault", async || {
        run("kv put secret/metrics token=hunter2").await
    })
    .await?;
    let cluster = format!(
        "kubernetes_host=https://{} kubernetes_ca_cert=@cluster.pem",
        plane.address()
    );
    for args in [
        "policy write reader reader.hcl",
        "auth enable kubernetes",
        &format!("write auth/kubernetes/config {cluster} disable_local_ca_jwt=true"),
        "write auth/kubernetes/role/news bound_service_account_names=shoal-operator bound_service_account_namespaces=shoal policies=reader",
    ] {
        run(args).await?;
    }
    let review = "kubectl create clusterrolebinding vault --clusterrole system:auth-delegator --serviceaccount shoal:shoal-operator";
    terminal.run(review).await?;
    Ok(site)
}
