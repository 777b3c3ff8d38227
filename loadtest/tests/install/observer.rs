//! Observe-only mode, as the chart installs it. A full Shoal stands in for KEDA in `shop`, and
//! nothing looks after `blog`.

use std::{collections::BTreeSet, fs};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::json;
use shoal_testbed::{
    Cluster, CountingBackend,
    cluster::{Component, Extras, Options, Role},
    wait::{self, PATIENCE},
    workload::prometheus_trigger,
};

use crate::{deployed::start, terminal::Terminal};

/// Each as `namespace/name aspect`.
async fn wait_for_differences(shards: &[Component], expected: &[&str]) -> Result<()> {
    wait::until(
        format!("the differences {expected:?}"),
        PATIENCE,
        async || {
            let pages = try_join_all(shards.iter().map(Component::metrics)).await?;
            let samples = pages.into_iter().flat_map(|page| page.0);
            let samples =
                samples.inspect(|it| assert!(!it.name.starts_with("keda_scale"), "{it:?}"));
            let found: BTreeSet<_> = (samples.filter(|it| it.name == "shoal_observed_difference"))
                .map(|it| ["namespace", "name", "aspect"].map(|label| it.labels[label].clone()))
                .map(|[namespace, name, aspect]| format!("{namespace}/{name} {aspect}"))
                .collect();
            ensure!(found.iter().eq(expected), "{found:?}");
            Ok(())
        },
    )
    .await
}

#[tokio::test]
async fn an_observer_reports_differences_beside_keda_and_writes_nothing_abroad() -> Result<()> {
    let only_shop = Extras::default().env("WATCH_NAMESPACE", "shop");
    let cluster = Cluster::start(Options {
        shards: 1,
        audit_log: true,
        webhook: false,
        coordinator: only_shop.clone().env("SHOAL_KEDA_LEASE", ""),
        operator: only_shop,
        ..Options::default()
    })
    .await?;
    let (plane, backend) = (cluster.control_plane(), CountingBackend::start()?);
    let (shop, blog) = (
        cluster.namespace("shop").await?,
        cluster.namespace("blog").await?,
    );
    let now = format!("{:.6}", jiff::Timestamp::now());
    blog.apply(json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "operator.keda.sh"},
        "spec": {"holderIdentity": "keda", "leaseDurationSeconds": 3600, "renewTime": now},
    }))
    .await?;
    let trigger = |query: &str, value| {
        backend.set(query, value);
        prometheus_trigger(&backend.url(), query, 10.0)
    };
    for (namespace, name, trigger) in [
        (&shop, "busy", trigger("busy", 30.0)),
        (&shop, "idle", trigger("idle", 0.0)),
        (&blog, "asleep", trigger("asleep", 5.0)),
        (&blog, "exotic", json!({"type": "no-such", "metadata": {}})),
    ] {
        namespace.deployment(name, 0).await?;
        let advanced = json!({"restoreToOriginalReplicaCount": true});
        let spec = json!({"pollingInterval": 1, "advanced": advanced, "triggers": [trigger]});
        namespace.scaled_object(name, spec).await?;
    }
    let pod = json!({"containers": [{"name": "app", "image": "app.invalid/never-pulled"}]});
    let (job, triggers) = (json!({"template": {"spec": pod}}), [trigger("queue", 20.0)]);
    blog.apply(json!({
        "apiVersion": "keda.sh/v1alpha1",
        "kind": "ScaledJob",
        "metadata": {"name": "queue"},
        "spec": {"jobTargetRef": job, "pollingInterval": 1, "triggers": triggers},
    }))
    .await?;
    shop.wait_for_replicas("busy", 3).await?;

    let terminal = Terminal::open(plane.sandbox(), Some(plane.kubeconfig())).await?;
    let install = r#"helm install trial "$SHOAL_CHART" -n trial --create-namespace \
        --set observeOnly=true,observeGrace=1s \
        --set-json 'permissions.operator.restrict.serviceAccountTokenCreationRoles=[{"namespace":"blog","name":"default","audience":"metrics"}]'
        ! kubectl auth can-i get pods --subresource exec -n shop --as system:serviceaccount:trial:shoal-operator"#;
    terminal.run(install).await?;
    let coordinator = start(plane, "trial", Role::Coordinator, "trial-coordinator").await?;
    let shards = [
        start(plane, "trial", Role::Operator, "trial-0").await?,
        start(plane, "trial", Role::Operator, "trial-1").await?,
    ];
    try_join_all(
        shards
            .iter()
            .chain([&coordinator])
            .map(Component::wait_until_ready),
    )
    .await?;

    let all = [
        "blog/asleep replicas",
        "blog/exotic readiness",
        "blog/queue jobs",
    ];
    wait_for_differences(&shards, &all).await?;
    let (page, client) = (
        coordinator.address.unwrap(),
        reqwest::Client::builder().no_proxy().build()?,
    );
    wait::until("the page to show it", PATIENCE, async || {
        let page = client
            .get(format!("http://{page}/"))
            .send()
            .await?
            .text()
            .await?;
        ensure!(
            page.contains("the workload has 0 replicas, and Shoal would set 1"),
            page
        );
        Ok(())
    })
    .await?;
    assert_eq!(blog.replicas("asleep").await?, 0);

    blog.scale("asleep", 1).await?;
    blog.scaled_objects()
        .delete("exotic", &Default::default())
        .await?;
    wait_for_differences(&shards, &all[2..]).await?;
    // The HPA is left with the old value.
    plane.process("kube-controller-manager")?.kill();
    backend.set("busy", 40.0);
    wait_for_differences(&shards, &[all[2], "shop/busy replicas", "shop/busy value"]).await?;

    for component in shards.iter().chain([&coordinator]) {
        let log = fs::read_to_string(component.process.log_path())?;
        ensure!(
            !log.contains("only observes") && !log.contains("forbidden"),
            log
        );
    }

    let token = json!({"parameter": "bearerToken", "serviceAccountName": "default"});
    blog.apply(json!({
        "apiVersion": "keda.sh/v1alpha1",
        "kind": "TriggerAuthentication",
        "metadata": {"name": "bound"},
        "spec": {"boundServiceAccountToken": [token]},
    }))
    .await?;
    let mut bound = trigger("asleep", 5.0);
    bound["authenticationRef"] = json!({"name": "bound"});
    blog.scaled_object("asleep", json!({"pollingInterval": 1, "triggers": [bound]}))
        .await?;
    let last = [
        "blog/asleep unchecked",
        all[2],
        "shop/busy replicas",
        "shop/busy value",
    ];
    wait_for_differences(&shards, &last).await?;

    for component in shards.iter().chain([&coordinator]) {
        component.process.stop(PATIENCE).await;
    }
    let mut requests = plane.requests()?;
    requests.retain(|it| it.user.starts_with("system:serviceaccount:trial:"));
    assert!(requests.iter().any(|it| it.namespace == "blog"));
    requests.retain(|it| it.is_write());
    let written: BTreeSet<_> = requests
        .iter()
        .map(|it| (&*it.namespace, &*it.resource))
        .collect();
    assert_eq!(
        written,
        ["configmaps", "leases", "secrets"]
            .map(|it| ("trial", it))
            .into()
    );
    Ok(())
}
