//! ScalingPolicies and ClusterScalingPolicies.

use anyhow::{Result, ensure};
use axum::response::IntoResponse;
use http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::core::v1::Namespace,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{Api, api::Patch};
use serde_json::{Value, json};
use shoal_api::ScalingPolicy;
use shoal_testbed::{
    Cluster, Signal,
    cluster::{Extras, Options},
};

use crate::scene::{MODES, Scene, assert_says, each, options, play, until, wait_for_field, with};

impl Scene<'_> {
    /// For every object in the namespace, unless `spec` has a selector.
    async fn policy(&self, name: &str, mut spec: Value) -> Result<()> {
        let kind = if spec["namespaceSelector"].is_null() {
            "ScalingPolicy"
        } else {
            "ClusterScalingPolicy"
        };
        if spec["selector"].is_null() {
            spec["selector"] = json!({"all": true});
        }
        self.apply(json!({"apiVersion": "shoal.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})).await.map(drop)
    }

    async fn wait_for_policy(&self, name: &str, path: &str, expected: Value) -> Result<Value> {
        let get = async || Ok(json!(self.api::<ScalingPolicy>().get(name).await?.status));
        wait_for_field(&format!("the status of {name}"), path, expected, get).await
    }

    async fn all_reach(&self, count: i32) -> Result<()> {
        each(MODES, async |mode| {
            self.wait_for_replicas(mode, count).await
        })
        .await
    }
}

fn rule(effect: Value) -> Value {
    json!({"rules": [with(json!({"name": "only"}), effect)]})
}

#[tokio::test]
async fn a_rule_holds_objects_of_both_modes_and_jobs_and_edits_none() -> Result<()> {
    play("ruled", async |scene| {
        scene.workload_in("hpa", "hpa", 0, 0.0, json!({})).await?;
        scene.scaled_job("mail", 0.0, json!({})).await?;
        scene.wait_for_condition("hpa", "Ready", "True").await?;
        scene
            .policy("shop", rule(json!({"minReplicaCount": 4})))
            .await?;
        let other = json!({"selector": {"matchLabels": {"tier": "batch"}}});
        scene
            .policy("other", with(rule(json!({"maxReplicaCount": 0})), other))
            .await?;
        scene.wait_for_replicas("hpa", 4).await?;
        // A new one too, and with an idle count.
        scene
            .workload_in(
                "direct",
                "direct",
                0,
                0.0,
                json!({"idleReplicaCount": 0, "minReplicaCount": 2}),
            )
            .await?;
        scene.all_reach(4).await?;
        scene.settles_at("mail", 4).await?;
        scene
            .wait_for_hpa("keda-hpa-hpa", "/spec/minReplicas", json!(4))
            .await?;
        assert_eq!(
            scene.explanation("hpa").await?.rules,
            ["A minimum of 4 is set by the rule only of the ScalingPolicy shop."]
        );
        scene
            .wait_for_policy("shop", "/matchedObjects", json!(3))
            .await?;
        scene
            .wait_for_policy("other", "/matchedObjects", json!(0))
            .await?;

        MODES.iter().for_each(|mode| scene.backend.set(mode, 80.0));
        scene.all_reach(8).await?;
        scene
            .policy("shop", rule(json!({"maxReplicaCount": 5})))
            .await?;
        scene.all_reach(5).await?;
        each(MODES, async |mode| scene.stays_at(mode, 5).await).await?;
        scene.backend.set("mail", 9.0);
        let jobs = scene.settles_at("mail", 5).await?;

        // A label brings one object under the policy that turns it off.
        scene
            .edit("hpa", json!({"metadata": {"labels": {"tier": "batch"}}}))
            .await?;
        scene.wait_for_replicas("hpa", 0).await?;
        assert_says(
            &scene
                .wait_for_condition("hpa", "Paused", "True")
                .await?
                .message,
            &["the ScalingPolicy other"],
        );
        scene
            .policy("shop", rule(json!({"maxReplicaCount": 0})))
            .await?;
        scene.all_reach(0).await?;
        scene
            .wait_for_job_status("mail", "/conditions/3/status", json!("True"))
            .await?;
        assert_eq!(
            scene.jobs("mail").await?,
            jobs,
            "running Jobs are left to finish"
        );

        for name in ["shop", "other"] {
            scene
                .api::<ScalingPolicy>()
                .delete(name, &Default::default())
                .await?;
        }
        scene.all_reach(8).await?;
        scene.settles_at("mail", 9).await?;
        for name in MODES {
            assert_eq!(
                scene.scaled_objects().get(name).await?.metadata.generation,
                Some(1)
            );
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_rule_begins_and_ends_by_the_clock() -> Result<()> {
    play("dated", async |scene| {
        each(MODES, async |mode| {
            scene.workload_in(mode, mode, 0, 0.0, json!({})).await
        })
        .await?;
        each(MODES, async |mode| scene.polls(mode, 1).await).await?;
        let after = |seconds| Timestamp::from_second(Timestamp::now().as_second() + seconds);
        let (from, until) = (after(10)?, after(25)?);
        let trail = scene.trail("direct").await?;
        scene
            .policy(
                "sale",
                rule(json!({"from": from, "until": until, "minReplicaCount": 3})),
            )
            .await?;
        scene
            .wait_for_policy("sale", "/nextChange", json!(from))
            .await?;
        scene.all_reach(3).await?;
        assert!(Timestamp::now() >= from);
        scene
            .wait_for_policy("sale", "/activeRules", json!(["only"]))
            .await?;
        scene.all_reach(0).await?;
        assert!(Timestamp::now() >= until);
        trail.up_to(0).await?;
        trail.is(&[0, 3, 0])?;
        scene
            .wait_for_policy("sale", "/nextChange", Value::Null)
            .await?;

        // Open for all of today and tomorrow.
        let tomorrow = Timestamp::now() + SignedDuration::from_hours(48);
        let [start, end] =
            [Timestamp::now(), tomorrow].map(|day| day.strftime("0 0 %-d %-m *").to_string());
        let schedule = json!({"timezone": "UTC", "start": start, "end": end});
        scene
            .policy(
                "sale",
                rule(json!({"schedule": schedule, "minReplicaCount": 2})),
            )
            .await?;
        scene.all_reach(2).await?;
        let midnight = tomorrow.strftime("%Y-%m-%dT00:00:00Z").to_string();
        scene
            .wait_for_policy("sale", "/nextChange", json!(midnight))
            .await
            .map(drop)
    })
    .await
}

#[tokio::test]
async fn nothing_in_a_namespace_lifts_the_clusters_cap() -> Result<()> {
    play("capped", async |scene| {
        each(MODES, async |mode| {
            scene.workload_in(mode, mode, 1, 80.0, json!({})).await
        })
        .await?;
        let place = json!({"namespaceSelector": {"matchLabels": {"budget": "capped"}}});
        let cap = async |max: i32| {
            scene
                .policy(
                    "capped",
                    with(rule(json!({"maxReplicaCount": max})), place.clone()),
                )
                .await
        };
        cap(6).await?;
        scene
            .policy(
                "greedy",
                rule(json!({"minReplicaCount": 9, "maxReplicaCount": 50})),
            )
            .await?;
        scene.all_reach(9).await?;
        let label = Patch::Merge(json!({"metadata": {"labels": {"budget": "capped"}}}));
        Api::<Namespace>::all(scene.cluster.client()?)
            .patch(scene.name(), &Default::default(), &label)
            .await?;
        scene.all_reach(6).await?;

        scene
            .policy("greedy", rule(json!({"paused": true})))
            .await?;
        scene.annotate("hpa", "paused-replicas", Some("20")).await?;
        scene.wait_for_condition("direct", "Paused", "True").await?;
        assert_eq!(scene.replicas("direct").await?, 6);
        cap(2).await?;
        scene.all_reach(2).await?;
        assert_says(
            &scene.explanation("hpa").await?.rules.concat(),
            &["the ClusterScalingPolicy capped"],
        );

        // Nor does a mistake.
        scene
            .annotate("hpa", "paused-replicas", Some("two"))
            .await?;
        let typo = json!({"metadata": {"annotations": {"shoal.dev/scaling-mode": "drect"}}});
        scene.edit("direct", typo).await?;
        scene
            .policy("greedy", rule(json!({"minReplicaCount": 9})))
            .await?;
        each(MODES, async |mode| {
            scene
                .wait_for_reason(mode, "Ready", "ScaledObjectCheckFailed")
                .await
                .map(drop)
        })
        .await?;
        cap(1).await?;
        scene.all_reach(1).await?;
        assert_says(
            &scene
                .wait_for_condition("direct", "Ready", "False")
                .await?
                .message,
            &["drect"],
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_floor_outlasts_an_invalid_edit_and_every_change_of_shards() -> Result<()> {
    let cluster = Cluster::start(Options {
        gates: true,
        controllers: false,
        ..options(1, Extras::default())
    })
    .await?;
    let scene = Scene::new(&cluster, "floor").await?;
    let refusal = scene
        .policy(
            "shop",
            with(rule(json!({"minReplicaCount": 3})), json!({"selector": {}})),
        )
        .await;
    assert_says(
        &format!("{:#}", refusal.unwrap_err()),
        &["spec.selector", "all: true"],
    );
    scene
        .policy("shop", rule(json!({"minReplicaCount": 3})))
        .await?;
    scene
        .wait_for_policy("shop", "/conditions/0/status", json!("True"))
        .await?;
    each(MODES, async |mode| {
        scene.workload_in(mode, mode, 0, 0.0, json!({})).await
    })
    .await?;
    scene.all_reach(3).await?;
    let trails = [scene.trail("hpa").await?, scene.trail("direct").await?];

    // There is no webhook to refuse it.
    scene
        .policy("shop", rule(json!({"minReplicaCount": 1, "from": "soon"})))
        .await?;
    let status = scene
        .wait_for_policy("shop", "/conditions/0/status", json!("False"))
        .await?;
    assert_says(
        &status["conditions"][0]["message"].to_string(),
        &["spec.rules[0].from", "stays in force"],
    );

    let path = "/apis/shoal.dev/v1alpha1/scalingpolicies";

    cluster.add_shard().await?;
    cluster.wait_until_settled().await?;
    cluster.process("operator-0")?.signal(Signal::KILL)?;
    let blind = cluster
        .spawn_shard_with(|gate| gate.intercept(path, || StatusCode::FORBIDDEN.into_response()))?;
    until("the shard to say what it lacks", async || {
        let said = format!(
            "{:#}",
            blind
                .get("/readyz")
                .await
                .err()
                .unwrap_or(anyhow::anyhow!("ready"))
        );
        ensure!(
            said.contains("scaling policies") && cluster.gate(blind.name())?.hindered() > 0,
            said
        );
        Ok(())
    })
    .await?;
    each(MODES, async |mode| scene.polls(mode, 4).await).await?;
    assert!(
        cluster
            .table()
            .await?
            .shards()
            .iter()
            .all(|it| it.name != blind.name())
    );
    cluster.gate(blind.name())?.release(path);
    blind.wait_until_ready().await?;
    cluster.process("operator-1")?.signal(Signal::TERM)?;
    cluster.wait_until_settled().await?;
    each(MODES, async |mode| scene.polls(mode, 4).await).await?;
    trails.iter().try_for_each(|it| it.is(&[3]))?;

    let crds = Api::<CustomResourceDefinition>::all(cluster.client()?);
    for name in [
        "scalingpolicies.shoal.dev",
        "clusterscalingpolicies.shoal.dev",
    ] {
        crds.delete(name, &Default::default()).await?;
    }
    scene.all_reach(0).await?;
    cluster.add_shard().await?;
    blind.process.signal(Signal::TERM)?;
    cluster.wait_until_settled().await?;
    MODES.iter().for_each(|mode| scene.backend.set(mode, 10.0));
    scene.all_reach(1).await
}

#[tokio::test]
async fn a_watched_namespace_that_hides_its_policies_does_not_end_the_watch_of_another()
-> Result<()> {
    let watching = Extras::default().env("WATCH_NAMESPACE", "open,closed");
    let cluster = Cluster::start(Options {
        gates: true,
        controllers: false,
        ..options(1, watching)
    })
    .await?;
    let scene = Scene::new(&cluster, "open").await?;
    scene.workload("web", 0, 0.0, json!({})).await?;
    scene.polls("web", 1).await?;
    let gate = cluster.gate("operator-0")?;
    let refusals = async |more| {
        let goal = gate.hindered() + more;
        until("the shard to be refused", async || {
            ensure!(gate.hindered() >= goal, "not yet");
            Ok(())
        })
        .await
    };
    let lists = || {
        let requests = scene.requests()?.into_iter();
        anyhow::Ok(
            requests
                .filter(|it| it.resource == "scalingpolicies" && it.verb == "list")
                .count(),
        )
    };

    let path = "/apis/shoal.dev/v1alpha1/namespaces/closed/scalingpolicies";
    gate.intercept(path, || StatusCode::FORBIDDEN.into_response());
    let before = lists()?;
    gate.expire_watches();
    scene
        .policy("shop", rule(json!({"minReplicaCount": 3})))
        .await?;
    scene.wait_for_replicas("web", 3).await?;
    refusals(2).await?;
    assert_eq!(lists()?, before + 1);
    Ok(())
}
