//! What the webhook lets through unread, and how it answers when something is amiss.

use anyhow::ensure;
use serde_json::{Value, json};
use shoal_api::labels::PAUSED;
use shoal_testbed::wait::{self, PATIENCE};

use crate::{
    bed::{self, LEGACY},
    user::{User, assert_refused, object},
};

fn review(operation: &str, mut object: Value) -> String {
    object["metadata"]["namespace"] = "direct".into();
    let request =
        json!({"uid": "7", "operation": operation, "object": object, "oldObject": object});
    json!({"request": request}).to_string()
}

fn response((status, body): (u16, String)) -> Value {
    assert_eq!(status, 200, "{body}");
    serde_json::from_str::<Value>(&body).unwrap()["response"].take()
}

#[tokio::test]
async fn an_invalid_object_can_be_labelled_paused_and_deleted_without_a_call() {
    let user = User::at(&bed::shared().await.0, LEGACY);
    let invalid = object("invalid", json!({}));
    let edit = json!({"spec": {"maxReplicaCount": 3}});
    assert_refused(user.patch(&invalid, edit.clone()).await, "5 is above");
    for metadata in [
        json!({"labels": {"team": "shop"}}),
        json!({"annotations": {PAUSED: "true"}}),
        json!({"finalizers": ["example.com/a"]}),
    ] {
        assert_eq!(
            user.patch(&invalid, json!({"metadata": metadata})).await,
            Ok(vec![])
        );
    }
    user.delete(&invalid).await;
    assert_eq!(user.patch(&invalid, edit).await, Ok(vec![]));

    let scrape = http::Request::get("/metrics").body(Vec::new()).unwrap();
    let metrics = user.client.request_text(scrape).await.unwrap();
    let count = |outcome: &str| -> u32 {
        let name = format!("apiserver_admission_match_condition_{outcome}_total{{");
        let series = metrics.lines().filter(|line| line.starts_with(&name));
        series
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap())
            .sum()
    };
    assert!(count("exclusions") >= 4);
    assert_eq!(count("evaluation_errors"), 0);
}

#[tokio::test]
async fn an_unchanged_spec_is_admitted_with_no_read_even_if_the_webhook_is_asked() {
    let (bed, coordinator) = bed::shared().await;
    let cpu = json!({"minReplicaCount": 1, "triggers": [{"type": "cpu", "metadata": {}}]});
    let update = bed.review(coordinator, review("UPDATE", object("web", cpu.clone())));
    assert_eq!(
        response(update.await),
        json!({"uid": "7", "allowed": true, "warnings": []})
    );
    let create = bed.review(coordinator, review("CREATE", object("missing", cpu)));
    assert_eq!(response(create.await)["allowed"], false);

    let reads = wait::until("the second review's read", PATIENCE, async || {
        let requests = bed.plane.requests()?.into_iter();
        let reads: Vec<_> = requests
            .filter(|r| r.namespace == "direct")
            .map(|r| r.name)
            .collect();
        ensure!(!reads.is_empty());
        Ok(reads)
    });
    assert_eq!(reads.await.unwrap(), ["missing"]);
}

#[tokio::test]
async fn a_malformed_or_oversized_review_is_told_so() {
    let (bed, coordinator) = bed::shared().await;
    for (body, status, because) in [
        (
            "{\"request\": \"hunter2\"}".to_owned(),
            400,
            "not an AdmissionReview",
        ),
        ("[".repeat(100_000), 400, "not an AdmissionReview"),
        (
            review("CREATE", object(&"n".repeat(254), json!({}))),
            400,
            "longer than",
        ),
        (" ".repeat((7 << 20) + 1), 413, "at most 7 MiB"),
    ] {
        let (answered, text) = bed.review(coordinator, body).await;
        assert_eq!(answered, status, "{text}");
        assert!(
            text.contains(because) && !text.contains("hunter2"),
            "{text}"
        );
    }
    let mistyped = review("CREATE", object("web", json!({"minReplicaCount": "one"})));
    let refusal = response(bed.review(coordinator, mistyped).await)["status"].take();
    assert!(
        refusal["message"]
            .as_str()
            .unwrap()
            .starts_with("spec.minReplicaCount: ")
    );
}

#[tokio::test]
async fn a_replica_without_its_index_is_not_ready_and_says_what_it_cannot_check() {
    let (bed, _) = bed::shared().await;
    let blind = bed.standby("blind", &["keda.sh"]).await.unwrap();
    blind
        .wait_for("/readyz", "has not listed the HPAs yet")
        .await
        .unwrap();
    let answer = response(
        bed.review(&blind, review("CREATE", object("web", json!({}))))
            .await,
    );
    assert_eq!(answer["allowed"], true);
    assert!(
        answer["warnings"][0]
            .as_str()
            .unwrap()
            .contains("conflicts may go unseen")
    );
    blind.process.kill();
}
