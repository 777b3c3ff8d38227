//! Two namespaces whose objects use every kind of credential that they do not own.

use anyhow::Result;
use kube::Client;
use serde_json::{Value, json};
use shoal_testbed::workload::{Namespace, prometheus_trigger};

use crate::terminal::Terminal;

/// Each is a ScaledObject, its Deployment and its query.
pub const OBJECTS: [(&str, &str); 4] = [
    ("mail", "shared"),
    ("mail", "token"),
    ("news", "vault"),
    ("news", "cloud"),
];

pub async fn namespaces(client: Client) -> Result<[Namespace; 2]> {
    Ok([
        Namespace::create(client.clone(), "mail").await?,
        Namespace::create(client, "news").await?,
    ])
}

/// The backend must be plain HTTP, and `home` is Shoal's namespace. Each Deployment has one replica.
pub async fn move_in(
    namespaces: &[Namespace; 2],
    terminal: &Terminal,
    home: &str,
    backend: &str,
    vault: &str,
) -> Result<()> {
    let parameter = "bearerToken";
    let authentication = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "keda.sh/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let secret =
        json!({"secretTargetRef": [{"parameter": parameter, "name": "metrics", "key": "token"}]});
    let shared = authentication("ClusterTriggerAuthentication", "shared", secret);
    let script = format!(
        "kubectl create secret generic metrics -n {home} --from-literal token=hunter2
        kubectl create serviceaccount reader -n mail
        echo '{shared}' | kubectl apply -f -"
    );
    terminal.run(&script).await?;
    let token = json!({"boundServiceAccountToken": [{"parameter": parameter, "serviceAccountName": "reader"}]});
    let login = json!({"hashiCorpVault": {
        "address": vault,
        "authentication": "kubernetes",
        "mount": "kubernetes",
        "role": "news",
        "secrets": [{"parameter": parameter, "path": "secret/data/metrics", "key": "token"}],
    }});
    namespaces[0]
        .apply(authentication("TriggerAuthentication", "token", token))
        .await?;
    namespaces[1]
        .apply(authentication("TriggerAuthentication", "vault", login))
        .await?;

    for (namespace, name) in OBJECTS {
        let mut trigger = prometheus_trigger(backend, name, 10.0);
        if name == "cloud" {
            trigger["metadata"]["awsRegion"] = "eu-west-1".into();
            trigger["metadata"]["identityOwner"] = "operator".into();
        } else {
            trigger["metadata"]["authModes"] = "bearer".into();
            trigger["authenticationRef"] = json!({"name": name});
        }
        if name == "shared" {
            trigger["authenticationRef"]["kind"] = "ClusterTriggerAuthentication".into();
        }
        let namespace = namespaces.iter().find(|it| it.name() == namespace).unwrap();
        namespace.deployment(name, 0).await?;
        // Their pods stay Pending, which costs the machine nothing.
        let patch =
            json!({"spec": {"replicas": 1, "template": {"spec": {"schedulerName": "nobody"}}}});
        let patch = format!(
            "kubectl patch deployment {name} -n {} -p '{patch}'",
            namespace.name()
        );
        terminal.run(&patch).await?;
        let spec = json!({"pollingInterval": 2, "cooldownPeriod": 2, "triggers": [trigger]});
        namespace.scaled_object(name, spec).await?;
    }
    Ok(())
}
