//! The status, events and finalizers of authentications, through a restart and a change of leader.

use anyhow::{Result, ensure};
use k8s_openapi::api::events::v1::Event;
use kube::Api;
use serde_json::{Value, json};
use shoal_api::labels::FINALIZER;
use shoal_testbed::wait::{self, PATIENCE};

use crate::{
    bed::{self, LEADING},
    user::{User, job, keda, object, trigger},
};

const LOCAL: &str = "TriggerAuthentication";
const GLOBAL: &str = "ClusterTriggerAuthentication";

fn using(kind: &str, name: &str) -> Value {
    json!([trigger(
        json!({"authenticationRef": {"kind": kind, "name": name}})
    )])
}

async fn wait_for_field(
    user: &User,
    manifest: &Value,
    pointer: &str,
    expected: Value,
) -> Result<()> {
    wait::until(
        format!("{pointer} to be {expected}"),
        PATIENCE,
        async || {
            let stored = user.get(manifest).await;
            ensure!(stored.pointer(pointer) == Some(&expected), "{stored}");
            Ok(())
        },
    )
    .await
}

/// Waits until the events about the authentications named `creds` have just these reasons.
async fn wait_for_events(user: &User, kind: &str, endings: &[&str]) -> Result<()> {
    let expected: Vec<_> = endings.iter().map(|end| format!("{kind}{end}")).collect();
    let selector = format!("regarding.kind={kind},regarding.name=creds");
    let params = kube::api::ListParams::default().fields(&selector);
    wait::until(format!("the events {expected:?}"), PATIENCE, async || {
        let mut events = Api::<Event>::all(user.client.clone())
            .list(&params)
            .await?
            .items;
        events.sort_by_key(|event| event.event_time.as_ref().map(|time| time.0));
        let reasons: Vec<_> = events.into_iter().filter_map(|e| e.reason).collect();
        ensure!(reasons == expected, "{reasons:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_leader_keeps_status_and_events_and_its_successors_repeat_nothing() -> Result<()> {
    let _guard = bed::LEADERSHIP.lock().await;
    let (bed, _) = bed::shared().await;
    let (shop, bank) = (User::new("shop").await, User::new("bank").await);

    let left_by_keda = async |name, finalizers: Value| {
        let mut manifest = keda(LOCAL, name, json!({}));
        manifest["metadata"]["finalizers"] = finalizers;
        shop.create(&manifest, "").await.unwrap();
        manifest
    };
    let stuck = left_by_keda("stuck", json!([FINALIZER])).await;
    let held = left_by_keda("held", json!([FINALIZER, "example.com/other"])).await;
    shop.delete(&stuck).await;

    let first = bed.candidate("first").await?;
    first.wait_for("/metrics", LEADING).await?;
    let second = bed.candidate("second").await?;
    wait_for_field(&shop, &stuck, "/reason", json!("NotFound")).await?;
    wait_for_field(
        &shop,
        &held,
        "/metadata/finalizers",
        json!(["example.com/other"]),
    )
    .await?;

    let local = shop.admitted(keda(LOCAL, "creds", json!({}))).await;
    let global = shop.admitted(keda(GLOBAL, "creds", json!({}))).await;
    let web = shop
        .admitted(object("web", json!({"triggers": using(LOCAL, "creds")})))
        .await;
    shop.admitted(object("api", json!({"triggers": using(LOCAL, "creds")})))
        .await;
    let mail = shop.admitted(job("mail", using(LOCAL, "creds"))).await;
    bank.admitted(object(
        "elsewhere",
        json!({"triggers": using(LOCAL, "creds")}),
    ))
    .await;
    bank.admitted(object(
        "ledger",
        json!({"triggers": using(GLOBAL, "creds")}),
    ))
    .await;
    let users = json!({"scaledobjects": "api,web", "scaledjobs": "mail"});
    wait_for_field(&shop, &local, "/status", users).await?;
    wait_for_field(
        &shop,
        &global,
        "/status",
        json!({"scaledobjects": "ledger"}),
    )
    .await?;
    for (kind, manifest) in [(LOCAL, &local), (GLOBAL, &global)] {
        let edit = json!({"spec": {"podIdentity": {"provider": "gcp"}}});
        shop.patch(manifest, edit).await.unwrap();
        wait_for_events(&shop, kind, &["Added", "Updated"]).await?;
        assert_eq!(shop.get(manifest).await["metadata"].get("finalizers"), None);
    }

    first.process.stop(PATIENCE).await;
    second.wait_for("/metrics", LEADING).await?;
    shop.delete(&mail).await;
    wait_for_field(
        &shop,
        &local,
        "/status",
        json!({"scaledobjects": "api,web"}),
    )
    .await?;

    second.process.stop(PATIENCE).await;
    let third = bed.candidate("third").await?;
    third.wait_for("/metrics", LEADING).await?;
    shop.delete(&web).await;
    wait_for_field(&shop, &local, "/status", json!({"scaledobjects": "api"})).await?;
    for (kind, manifest) in [(LOCAL, &local), (GLOBAL, &global)] {
        shop.delete(manifest).await;
        wait_for_events(&shop, kind, &["Added", "Updated", "Deleted"]).await?;
    }
    third.process.stop(PATIENCE).await;

    // Other tests have coordinators on this control plane too.
    let writes: Vec<_> = (bed.plane.requests()?.into_iter())
        .filter(|r| r.is_write() && r.resource.ends_with("triggerauthentications"))
        .filter(|r| ["second", "third"].contains(&&*r.user))
        .map(|r| format!("{} {}/{}/{}", r.user, r.namespace, r.name, r.subresource))
        .collect();
    assert_eq!(
        writes,
        ["second shop/creds/status", "third shop/creds/status"]
    );
    Ok(())
}

#[tokio::test]
async fn kedas_selector_leaves_other_authentications_alone() -> Result<()> {
    let _guard = bed::LEADERSHIP.lock().await;
    let variables = [
        ("WATCH_LABEL_SELECTOR_FOR_TRIGGERAUTH", "team=ours"),
        ("WATCH_LABEL_SELECTOR", ""),
    ];
    let leader = bed::shared()
        .await
        .0
        .candidate_with("choosy", &variables)
        .await?;
    leader.wait_for("/metrics", LEADING).await?;
    let user = User::new("choosy").await;
    let mut made = Vec::new();
    for team in ["theirs", "ours"] {
        let mut manifest = keda(LOCAL, team, json!({}));
        manifest["metadata"]["labels"] = json!({"team": team});
        made.push(user.admitted(manifest).await);
        user.admitted(job(team, using(LOCAL, team))).await;
    }
    wait_for_field(&user, &made[1], "/status/scaledjobs", json!("ours")).await?;
    assert_eq!(user.get(&made[0]).await["status"], Value::Null);
    Ok(())
}
