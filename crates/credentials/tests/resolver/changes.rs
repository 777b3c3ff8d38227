//! What counts as a change, that none is lost, and what it costs.

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Secret};
use kube::api::Patch;
use serde_json::json;
use shoal_api::TriggerAuthentication;
use shoal_testbed::workload::Namespace;

use crate::fixture::*;

async fn delete_secret(ns: &Namespace, name: &str) -> Result<()> {
    ns.api::<Secret>().delete(name, &Default::default()).await?;
    Ok(())
}

#[tokio::test]
async fn every_link_in_the_chain_is_followed() -> Result<()> {
    let (ns, shard) = (namespace("chain").await?, Shard::start(&[]).await?);
    let mut object = shard.object(&ns).auth("auth");
    let gap = r#"TriggerAuthentication "auth" does not exist"#;
    assert_eq!(object.resolve().await?.gaps, [gap]);

    ns.apply(authentication("auth", password_from("db")))
        .await?;
    let gap = r#"Secret "db" does not exist"#;
    assert_eq!(object.told().await?.resolve().await?.gaps, [gap]);
    for text in ["one", "two"] {
        ns.apply(secret("db", password(text))).await?;
        assert_eq!(object.told().await?.values().await?, password(text));
    }
    delete_secret(&ns, "db").await?;
    assert_eq!(object.told().await?.resolve().await?.gaps, [gap]);

    let env = json!({"env": [{"parameter": "password", "name": "password"}]});
    let manifests = [
        deployment([json!({"envFrom": [{"configMapRef": {"name": "map"}}]})]),
        config_map("map", password("three")),
        authentication("auth", env),
    ];
    apply(&ns, manifests).await?;
    assert_eq!(object.told().await?.values().await?, password("three"));
    ns.apply(config_map("map", password("four"))).await?;
    assert_eq!(object.told().await?.values().await?, password("four"));
    let env = json!({"env": [{"name": "password", "value": "five"}]});
    ns.apply(deployment([env])).await?;
    assert_eq!(object.told().await?.values().await?, password("five"));
    Ok(())
}

/// Objects that have read the Secrets `changed`, `created` and `deleted`.
async fn three_objects(ns: &Namespace, shard: &Shard) -> Result<[Object; 3]> {
    apply(
        ns,
        ["changed", "deleted"].map(|n| secret(n, password("old"))),
    )
    .await?;
    let names = ["changed", "created", "deleted"];
    apply(ns, names.map(|n| authentication(n, password_from(n)))).await?;
    let mut objects = names.map(|name| shard.object(ns).auth(name));
    try_join_all(objects.iter_mut().map(Object::resolve)).await?;
    Ok(objects)
}

async fn change_three(ns: &Namespace) -> Result<()> {
    apply(
        ns,
        ["changed", "created"].map(|n| secret(n, password("new"))),
    )
    .await?;
    delete_secret(ns, "deleted").await
}

async fn assert_three_told(objects: [Object; 3]) -> Result<()> {
    let expected = [password("new"), password("new"), json!({})];
    for (mut object, expected) in objects.into_iter().zip(expected) {
        assert_eq!(object.told().await?.values().await?, expected);
    }
    Ok(())
}

#[tokio::test]
async fn nothing_is_lost_before_the_watch_starts() -> Result<()> {
    let ns = namespace("early").await?;
    let shard = Shard::new(plane().await?.client()?, &[])?;
    let objects = three_objects(&ns, &shard).await?;
    change_three(&ns).await?;
    shard.run();
    assert_three_told(objects).await
}

#[tokio::test]
async fn nothing_is_lost_while_a_watch_is_broken() -> Result<()> {
    let ns = namespace("relist").await?;
    let shard = Shard::new(plane().await?.client()?, &[])?;
    let objects = three_objects(&ns, &shard).await?;
    shard.run();
    shard.watching(2).await?;
    shard.line.set_down(true);
    eventually("a new list", true, || shard.line.count("/secrets") > 1).await?;
    change_three(&ns).await?;
    shard.line.set_down(false);
    assert_three_told(objects).await
}

#[tokio::test]
async fn nothing_is_lost_while_a_read_is_under_way() -> Result<()> {
    let ns = namespace("overtaken").await?;
    let shard = Shard::new(plane().await?.client()?, &[])?;
    let [mut witness, mut object, _] = three_objects(&ns, &shard).await?;
    shard.run();
    shard.watching(2).await?;

    shard.line.hold(Some("secrets/created"));
    ns.apply(secret("created", password("brief"))).await?;
    eventually("an answer", 1, || shard.line.answers_held()).await?;
    delete_secret(&ns, "created").await?;
    // The same watch shows the deletion first.
    ns.apply(secret("changed", password("new"))).await?;
    witness.told().await?;
    shard.line.hold(None);
    eventually("word of its creation and deletion", 2, || object.changes()).await?;
    assert_eq!(object.values().await?, json!({}));
    Ok(())
}

#[tokio::test]
async fn status_replicas_and_labels_are_not_changes() -> Result<()> {
    let ns = namespace("quiet").await?;
    let shard = Shard::new(plane().await?.client()?, &[])?;
    let manifests = [
        deployment([json!({"env": [{"name": "X", "value": "x"}]})]),
        secret("db", password("one")),
        authentication("auth", password_from("db")),
    ];
    apply(&ns, manifests).await?;
    let mut object = shard.object(&ns).auth("auth").env(&["X"]);
    let mut witness = shard.object(&ns).auth("witness");
    object.resolve().await?;
    witness.resolve().await?;
    shard.run();
    shard.watching(3).await?;

    let params = Default::default();
    let users = Patch::Merge(json!({"status": {"scaledobjects": "app"}}));
    let authentications = ns.api::<TriggerAuthentication>();
    authentications
        .patch_status("auth", &params, &users)
        .await?;
    let status = Patch::Merge(json!({"status": {"replicas": 1}}));
    let deployments = ns.api::<Deployment>();
    deployments.patch_status("app", &params, &status).await?;
    let label = Patch::Merge(json!({"metadata": {"labels": {"team": "a"}}}));
    ns.api::<Secret>().patch("db", &params, &label).await?;
    let reads = || ["/auth", "/app", "/db"].map(|name| shard.line.count(name));
    eventually("a read of the Secret alone", [1, 1, 2], reads).await?;
    ns.scale("app", 3).await?;
    eventually("a read of the Deployment", [1, 2, 2], reads).await?;

    ns.apply(authentication("witness", json!({}))).await?;
    witness.told().await?;
    assert_eq!((object.changes(), reads()), (0, [1, 2, 2]));
    Ok(())
}

#[tokio::test]
async fn a_thousand_triggers_share_their_reads_and_watches() -> Result<()> {
    let ns = namespace("thousand").await?;
    let shard = Shard::new(plane().await?.client()?, &[])?;
    let auth = authentication("auth", password_from("db"));
    apply(&ns, [auth, secret("db", password("one"))]).await?;
    let mut objects: Vec<_> = (0..1000).map(|_| shard.object(&ns).auth("auth")).collect();
    let reads = || ["/auth", "/db"].map(|name| shard.line.count(name));
    let values = try_join_all(objects.iter_mut().map(Object::values)).await?;
    assert_eq!((values, reads()), (vec![password("one"); 1000], [1, 1]));

    shard.run();
    shard.watching(2).await?;
    ns.apply(secret("db", password("two"))).await?;
    for object in &mut objects {
        assert_eq!(object.told().await?.values().await?, password("two"));
    }
    // The TriggerAuthentication is read again only if the test outlasts the time that reads are kept.
    assert!(matches!(reads(), [1 | 2, 2]), "{:?}", reads());
    for call in shard.line.calls() {
        let is_get = call.path.contains("/namespaces/thousand/");
        assert_eq!(call.metadata_only, !is_get, "{call:?}");
    }
    Ok(())
}

#[tokio::test]
async fn watches_end_with_their_last_user_and_nothing_stale_is_left() -> Result<()> {
    let (ns, shard) = (namespace("ending").await?, Shard::start(&[]).await?);
    let auth = authentication("auth", password_from("db"));
    apply(&ns, [auth, secret("db", password("one"))]).await?;
    let [mut first, mut last] = ["auth"; 2].map(|name| shard.object(&ns).auth(name));
    first.resolve().await?;
    last.resolve().await?;
    shard.watching(2).await?;
    drop(first);
    ns.apply(secret("db", password("two"))).await?;
    last.told().await?;
    drop(last);
    shard.watching(0).await?;

    ns.apply(secret("db", password("three"))).await?;
    let mut next = shard.object(&ns).auth("auth");
    assert_eq!(next.values().await?, password("three"));
    ns.apply(secret("db", password("four"))).await?;
    assert_eq!(next.told().await?.values().await?, password("four"));
    Ok(())
}
