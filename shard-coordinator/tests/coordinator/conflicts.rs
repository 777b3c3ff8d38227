//! The refusals that concern other ScaledObjects and HPAs.

use anyhow::ensure;
use futures::future::join_all;
use serde_json::{Value, json};
use shoal_api::labels::{HPA_OWNERSHIP_VALIDATION, TRANSFER_HPA_OWNERSHIP};
use shoal_testbed::wait::{self, PATIENCE};

use crate::user::{User, assert_refused, manifest, object};

fn on(name: &str, target: &str, hpa: &str) -> Value {
    let advanced = json!({"horizontalPodAutoscalerConfig": {"name": hpa}});
    object(
        name,
        json!({"scaleTargetRef": {"name": target}, "advanced": advanced}),
    )
}

fn hpa(name: &str, target: &str) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": target});
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 3});
    manifest("autoscaling/v2", "HorizontalPodAutoscaler", name, spec)
}

/// Waits until the watch has brought what stands in this object's way.
async fn wait_until_refused(user: &User, manifest: &Value) {
    let refused = async || {
        ensure!(user.create(manifest, "dryRun=All").await.is_err());
        Ok(())
    };
    wait::until("a refusal", PATIENCE, refused).await.unwrap();
}

#[tokio::test]
async fn a_target_or_hpa_name_has_one_scaled_object_until_that_lets_go() {
    let (user, neighbour) = (User::new("rivals").await, User::new("neighbour").await);
    let first = user.admitted(on("first", "web", "")).await;
    let by_first = "is already managed by the ScaledObject \"first\"";
    user.refused(
        on("second", "web", ""),
        &format!("Deployment \"web\" {by_first}"),
    )
    .await;
    user.refused(
        on("second", "api", "keda-hpa-first"),
        &format!("HPA \"keda-hpa-first\" {by_first}"),
    )
    .await;
    neighbour
        .admitted(on("second", "web", "keda-hpa-first"))
        .await;

    let retarget = |name| json!({"spec": {"scaleTargetRef": {"name": name}}});
    assert_eq!(user.patch(&first, retarget("api")).await, Ok(vec![]));
    let second = user.admitted(on("second", "web", "")).await;
    assert_refused(user.patch(&second, retarget("api")).await, by_first);
    user.delete(&first).await;
    assert_eq!(user.patch(&second, retarget("api")).await, Ok(vec![]));
}

#[tokio::test]
async fn of_many_at_once_on_one_target_exactly_one_gets_in() {
    let user = User::new("race").await;
    assert_eq!(
        user.create(&on("dry", "web", ""), "dryRun=All").await,
        Ok(vec![])
    );
    let rivals: Vec<_> = (0..12)
        .map(|n| on(&format!("rival-{n}"), "web", ""))
        .collect();
    let outcomes = join_all(rivals.iter().map(|rival| user.create(rival, ""))).await;
    assert_eq!(outcomes.iter().flatten().count(), 1, "{outcomes:?}");
}

#[tokio::test]
async fn a_foreign_hpa_must_be_taken_over_by_name() {
    let user = User::new("transfer").await;
    user.admitted(hpa("old", "web")).await;
    wait_until_refused(&user, &on("web", "web", "")).await;
    user.refused(
        on("web", "web", "old"),
        "is already managed by the HPA \"old\"",
    )
    .await;
    let transferring = |hpa| {
        let mut object = on("web", "web", hpa);
        object["metadata"]["annotations"] = json!({TRANSFER_HPA_OWNERSHIP: "true"});
        object
    };
    user.refused(transferring(""), "must be \"old\" to take over")
        .await;
    let web = user.admitted(transferring("old")).await;
    let withdrawn = json!({"metadata": {"annotations": null}});
    assert_refused(user.patch(&web, withdrawn).await, "the HPA \"old\"");
}

#[tokio::test]
async fn an_hpa_that_shares_or_is_owned_or_is_gone_is_not_in_the_way() {
    let user = User::new("sharing").await;
    let owner = json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "owned", "uid": "1"});
    for (name, change) in [
        (
            "shared",
            Some(json!({"annotations": {HPA_OWNERSHIP_VALIDATION: "false"}})),
        ),
        ("owned", Some(json!({"ownerReferences": [owner]}))),
        ("gone", None),
    ] {
        let hpa = user.admitted(hpa(name, name)).await;
        wait_until_refused(&user, &on(name, name, "")).await;
        match change {
            Some(change) => drop(user.patch(&hpa, json!({"metadata": change})).await.unwrap()),
            None => user.delete(&hpa).await,
        }
        user.admitted(on(name, name, "")).await;
    }
}
